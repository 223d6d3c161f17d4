"""FastAPI as its tutorial writes it. It runs no model."""

from fastapi import FastAPI
from graph import flow_model

Flow = flow_model()
app = FastAPI()


@app.post("/score")
def score(flow: Flow):  # A return type would make FastAPI validate the reply too.
    return {"scores": [0.0]}


@app.post("/batch")
def batch(flows: list[Flow]):
    return {"scores": [0.0] * len(flows)}
