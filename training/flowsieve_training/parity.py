"""Refuse a graph that does not compute what the trained models do."""

import numpy as np

from flowsieve.errors import FlowsieveError
from flowsieve.flows import Matrix
from flowsieve.model.session import Session
from flowsieve_training.ensemble import Ensemble

_TOLERANCE = 5e-3
#: The local outlier factor jumps where two neighbours tie, and rounding can break a tie either way.
_TIES = 0.005
_ODD_VALUES = np.array([np.nan, np.inf, -np.inf, -1, 0, -3e10, 3e38], np.float32)


class ExportMismatch(FlowsieveError):
    """The exported graph and the trained models disagree."""


def check_parity(ensemble: Ensemble, session: Session, values: Matrix) -> float:
    """Compare every output on `values` and on damaged copies. Returns the usual largest error."""
    random = np.random.default_rng(0)
    odd = values[random.integers(len(values), size=300)]
    odd[np.arange(300), random.integers(values.shape[1], size=300)] = random.choice(
        _ODD_VALUES, 300
    )
    probes = np.concatenate([np.unique(values, axis=0), odd])
    expected = ensemble.predict(probes)
    worst = 0.0
    for name, found in zip(expected, session.run(probes, list(expected)), strict=True):
        errors = np.abs(found - expected[name]) / (1 + np.abs(expected[name]))
        error = float(np.quantile(errors.reshape(len(probes), -1).max(axis=1), 1 - _TIES))
        if not np.isfinite(found).all() or not error <= _TOLERANCE:
            raise ExportMismatch(
                f"The exported graph's {name!r} differs from the trained model's by {error:.2g}, "
                "so no model was written. Reinstall flowsieve[train] with the versions in "
                "constraints.txt; if that does not help, report this as a bug."
            )
        worst = max(worst, error)
    return worst
