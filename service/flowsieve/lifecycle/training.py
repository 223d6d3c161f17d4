"""From flows, verdicts and the running model to a new model."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.inputs import Given, Input, expand
from flowsieve.lifecycle.carryover import Carryover
from flowsieve.lifecycle.labelling import VerdictLabels
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.logs import printable
from flowsieve.model.bundle import Bundle

if TYPE_CHECKING:
    from flowsieve_training.options import Options, Progress


@dataclass(frozen=True)
class TrainingInputs:
    """What one source's model learns from."""

    flows: Sequence[Input] = ()
    attacks: Sequence[Input] = ()
    benign: Sequence[Input] = ()
    #: Verdicts that were given as files, and those that a service holds.
    exported: Sequence[Verdict] = ()
    stored: Sequence[Verdict] = ()
    #: The model whose training attacks are carried over.
    running: Bundle | None = None
    reading: ReadOptions = DEFAULT_OPTIONS

    @staticmethod
    def of(
        flows: Given,
        attacks: Given,
        benign: Given,
        exported: Sequence[Verdict],
        reading: ReadOptions = DEFAULT_OPTIONS,
    ) -> "TrainingInputs":
        """From paths, folders and frames as a caller has them."""
        flows, attacks, benign = (expand(one, reading) for one in (flows, attacks, benign))
        return TrainingInputs(flows, attacks, benign, exported, reading=reading)


def check_extra() -> None:
    if not all(map(find_spec, ("tensorflow", "tf2onnx", "sklearn"))):
        raise FlowsieveError(
            "Training needs TensorFlow and scikit-learn, which a plain install leaves out. "
            "Install Flowsieve with its train extra: pip install '.[train]' in its folder."
        )


def gather(inputs: TrainingInputs, seed: int) -> tuple[Carryover, list[str]]:
    """The training set, and what the user should know about how it was put together."""
    labels = VerdictLabels([*inputs.exported, *inputs.stored])
    data = load_training_set(
        inputs.flows, inputs.attacks, inputs.benign, seed, labels.attacks, inputs.reading
    )
    carryover = Carryover(data, inputs.stored, inputs.exported)
    if inputs.running is not None:
        carryover.take(inputs.running)
    return carryover, [printable(note) for note in (*labels.notes(), *carryover.notes)]


def train_model(
    inputs: TrainingInputs, options: "Options", progress: "Progress" = lambda step, done: None
) -> tuple[Bundle, list[str]]:
    """The model, and the notes that `gather` gave."""
    progress("Reading flows", 0)
    carryover, notes = gather(inputs, options.seed)
    progress("Loading TensorFlow", 0.02)
    from flowsieve_training.training import train

    return carryover.marked(train(carryover.data, options, progress)), notes
