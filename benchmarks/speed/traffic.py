"""Real flows given made-up endpoints, as request bodies and files."""

import io
import json
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.detection.datasets import BENIGN, LABEL, Split, few_labels, load
from flowsieve.flows.columns import EXTRAS, FEATURES, canonical
from tests.support import run

#: Stands for the time in every body. The load generator moves it on, as a network's clock would.
STAMP = "2027-01-01 00:00:00"
#: A seed that no setting was chosen on.
SEED = 7


@dataclass(frozen=True)
class Site:
    """A default model, and flows that it has not seen."""

    folder: Path
    benign: pd.DataFrame
    attacks: pd.DataFrame

    @property
    def model(self) -> Path:
        return self.folder / "model"


def train(split: Split, folder: Path) -> Path:
    """The default model for a split, unless `folder` already holds it."""
    if not (folder / "model").exists():
        folder.mkdir(parents=True, exist_ok=True)
        split.ordinary.drop(columns=LABEL).to_csv(folder / "unlabelled.csv", index=False)
        split.attacks.to_csv(folder / "attacks.csv", index=False)
        files = (folder / "unlabelled.csv", "--attacks", folder / "attacks.csv")
        run("train", *files, "--out", folder / "model", check=True)
    return folder / "model"


def site(data: Path, name: str, work: Path) -> Site:
    split, folder = few_labels(load(data / name), SEED, 60, 0.1), work / name
    train(split, folder)
    is_benign = split.test[LABEL] == BENIGN
    return Site(
        folder, with_endpoints(split.test[is_benign]), with_endpoints(split.test[~is_benign])
    )


def with_endpoints(flows: pd.DataFrame) -> pd.DataFrame:
    """300 hosts and 2,000 servers, so that the detections have their usual work to do."""
    flows = flows.drop(columns=LABEL).reset_index(drop=True)
    if "flow_duration" in map(canonical, flows):
        flows = flows.rename(columns=canonical).filter([*FEATURES, *EXTRAS, "dst_port"])
    flows = flows.replace([np.inf, -np.inf], np.nan).dropna()
    draw = np.random.default_rng(SEED).integers
    return flows.assign(
        src_ip=[f"10.0.{n >> 8}.{n & 255}" for n in draw(300, size=len(flows))],
        dst_ip=[f"198.18.{n >> 8}.{n & 255}" for n in draw(2_000, size=len(flows))],
        src_port=draw(32_768, 61_000, size=len(flows)),
        dst_port=flows.get("dst_port", 443),
        protocol=6,
        timestamp=STAMP,
    )


def batches(flows: pd.DataFrame, size: int, most: int = 500) -> list[pd.DataFrame]:
    """Different flows in each, so that nothing gains from having seen a body before."""
    return [flows.iloc[n * size : (n + 1) * size] for n in range(min(len(flows) // size, most))]


def varied(flows: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    """Batches from 40,000 flows or more: a shorter cycle would flatter the log's compression."""
    rounds = range(-(-40_000 // len(flows)))
    return batches(pd.concat([flows.sample(frac=1, random_state=n) for n in rounds]), size)


def as_json(flows: pd.DataFrame) -> bytes:
    objects = flows.to_dict("records")
    return json.dumps(objects[0] if len(objects) == 1 else objects).encode()


def as_shuffled_json(flows: pd.DataFrame) -> bytes:
    sample = random.Random(SEED).sample
    objects = [dict(sample(list(flow.items()), len(flow))) for flow in flows.to_dict("records")]
    return json.dumps(objects).encode()


def as_ndjson(flows: pd.DataFrame) -> bytes:
    return "\n".join(map(json.dumps, flows.to_dict("records"))).encode()


def as_csv(flows: pd.DataFrame) -> bytes:
    return flows.to_csv(index=False).encode()


def as_arrow(flows: pd.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # float32, as in the tensor that MLServer is sent.
    features = pl.selectors.numeric() - pl.selectors.by_name("src_port", "dst_port", "protocol")
    pl.from_pandas(flows).with_columns(features.cast(pl.Float32)).write_ipc_stream(buffer)
    return buffer.getvalue()


def long_file(flows: pd.DataFrame, rows: int, path: Path) -> Path:
    """`rows` flows as CSV. Each round's durations differ a little, so that no row repeats."""
    if not path.exists():
        frame = pl.from_pandas(flows)
        with path.open("wb") as file:
            for round_, start in enumerate(range(0, rows, len(flows))):
                part = frame.sample(fraction=1, shuffle=True, seed=round_).head(rows - start)
                part = part.with_columns(pl.col("flow_duration") + round_)
                part.write_csv(file, include_header=not start)
    return path
