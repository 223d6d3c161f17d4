"""Train one method on one split and score its test rows. Results are cached, so runs resume."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import flowsieve.flows
import flowsieve.lifecycle
import flowsieve.model
import flowsieve.sources
import flowsieve_training
from benchmarks.detection import datasets
from benchmarks.detection.datasets import BENIGN, LABEL, Split
from flowsieve.flows import Matrix
from flowsieve.inputs import read_as
from flowsieve.lifecycle.training_set import TrainingSet, load_training_set

DEFAULT, PUBLISHED = "Flowsieve", "As published"


@dataclass(frozen=True)
class Case:
    dataset: str
    seed: int
    method: str = DEFAULT
    #: few-labels, absent-family, hidden-family, sample-set, fully-labelled or other-file.
    protocol: str = "few-labels"
    labels: int = 60
    contamination: float = 0.1
    #: Whether the ordinary rows are given as trusted benign ones.
    trusted: bool = False
    family: str = ""
    #: For other-file: the numbers of the files to train on, and of those to test on.
    files: tuple[tuple[int, ...], ...] = ()

    def split(self, folder: Path) -> Split:
        flows = datasets.load(folder / self.dataset)
        match self.protocol:
            case "few-labels":
                return datasets.few_labels(flows, self.seed, self.labels, self.contamination)
            case "absent-family":
                return datasets.absent_family(flows, self.seed, self.family)
            case "hidden-family":
                return datasets.hidden_family(flows, self.seed, self.family, self.contamination)
            case "sample-set":
                sizes = self.labels, self.contamination
                return datasets.sample_set(flows, self.dataset, self.seed, *sizes)
            case "fully-labelled":
                return datasets.fully_labelled(flows, self.seed)
        return datasets.other_file(flows, self.seed, *map(list, self.files))


@dataclass(frozen=True)
class Result:
    #: Each test row's true label.
    truth: np.ndarray
    #: `score`, and for Flowsieve each member's output.
    outputs: dict[str, np.ndarray]
    summary: dict

    @property
    def is_attack(self) -> np.ndarray:
        return self.truth != BENIGN

    @property
    def score(self) -> np.ndarray:
        return self.outputs["score"]


@contextmanager
def as_files(split: Split, trusted: bool) -> Iterator[tuple[list[Path], list[Path], Path]]:
    """The flows and the attacks to train on, and the test rows, as a user would have them."""
    with tempfile.TemporaryDirectory() as folder:
        ordinary, attacks, test = (Path(folder, f"{name}.csv") for name in vars(split))
        given = split.ordinary.drop(columns=LABEL)
        (given.assign(**{LABEL: BENIGN}) if trusted else given).to_csv(ordinary, index=False)
        split.attacks.to_csv(attacks, index=False)
        split.test.drop(columns=LABEL).to_csv(test, index=False)
        yield [ordinary], [attacks] if len(split.attacks) else [], test


def read_split(split: Split, trusted: bool = False, seed: int = 0) -> tuple[TrainingSet, Matrix]:
    """The training set and the test rows, through the product's own reader."""
    with as_files(split, trusted) as (flows, attacks, test):
        data = load_training_set(flows, attacks, seed=seed)
        return data, np.concatenate([batch.values for batch in read_as(test, data.schema)])


class Runs:
    def __init__(self, data: Path, cache: Path) -> None:
        self.data = data
        # A change to this code starts a fresh cache. An upgraded library does not.
        self._cache = cache / _checksum(b"".join(map(Path.read_bytes, _sources())))
        self._cache.mkdir(parents=True, exist_ok=True)
        self._last: tuple = (None, None)

    def having(self, *names: str) -> list[str]:
        return [name for name in names if (self.data / name).is_dir()]

    def __call__(self, case: Case) -> Result:
        sizes = [path.stat().st_size for path in datasets.files(self.data / case.dataset)]
        path = self._cache / f"{_checksum(repr((case, sizes)).encode())}.npz"
        if not path.exists():
            truth, outputs, summary = self._run(case)
            partial = path.with_suffix(".part.npz")
            np.savez_compressed(partial, truth=truth, summary=json.dumps(summary), **outputs)
            partial.replace(path)
        stored = dict(np.load(path))
        return Result(
            stored.pop("truth"), summary=json.loads(stored.pop("summary").item()), outputs=stored
        )

    def _read(self, case: Case) -> tuple[Split, TrainingSet, Matrix]:
        key = vars(case) | {"method": None}
        if self._last[0] != key:
            split = case.split(self.data)
            self._last = key, (split, *read_split(split, case.trusted, case.seed))
        return self._last[1]

    def _run(self, case: Case) -> tuple[np.ndarray, dict[str, np.ndarray], dict]:
        # TensorFlow loads only when something is not in the cache.
        from benchmarks.detection.peers import PEERS
        from flowsieve_training.preprocessing import MinMax, Preprocessor

        split, data, test = self._read(case)
        truth = split.test[LABEL].to_numpy(str)
        if case.method in PEERS:
            ordinary = np.vstack([data.unlabelled.values, data.benign.values])
            known = np.vstack([ordinary, data.attacks.values])
            preprocessor = Preprocessor(data.schema, known)
            scaler = MinMax(preprocessor.plain(known))
            rows = [
                scaler.apply(preprocessor.plain(one))
                for one in (ordinary, data.attacks.values, test)
            ]
            with threadpool_limits(1):
                return truth, {"score": PEERS[case.method](*rows, case.seed)}, {}
        with as_files(split, case.trusted) as (flows, attacks, _):
            published = case.method == PUBLISHED
            model = flowsieve.train(flows, attacks, seed=case.seed, as_published=published)
        return truth, model.bank.model.members(test).by_name(), model.bundle.manifest.summary


def _sources() -> list[Path]:
    """The code that splits, reads, trains and scores. Reporting runs after the cache."""
    serving = flowsieve.flows, flowsieve.sources, flowsieve.model, flowsieve.lifecycle
    packages = (*serving, flowsieve_training)
    product = [path for one in packages for path in sorted(Path(one.__path__[0]).rglob("*.py"))]
    product += [Path(flowsieve.__path__[0], f"{name}.py") for name in ("api", "frames", "inputs")]
    own = [Path(__file__).with_name(name) for name in ("datasets.py", "peers.py", "runs.py")]
    reporting = {"evaluation.py", "report.py", "charts.py"}
    return [path for path in product if path.name not in reporting] + own


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
