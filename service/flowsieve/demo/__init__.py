"""The demo's model and sample flows. The traffic is simulated, so neither fits a real network."""

from pathlib import Path

MODEL = Path(__file__).parent / "model"
FLOWS = Path(__file__).parent / "flows.csv.gz"
