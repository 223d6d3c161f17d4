"""What the operator chooses. This module loads without the train extra."""

from collections.abc import Callable
from dataclasses import dataclass

from flowsieve.errors import FlowsieveError

#: Told of each step as it starts: what it does, and the share of the work that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Options:
    false_alert_rate: float = 0.001
    seed: int = 0
    as_published: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.false_alert_rate < 0.5:
            raise FlowsieveError(
                "--false-alert-rate is the share of benign flows that may alert. It must be "
                "above 0 and below 0.5; 0.001 means one in a thousand."
            )
        if self.seed < 0:
            raise FlowsieveError("--seed must be 0 or more.")
