"""Replay real scores through the live threshold: clean, attacked, poisoned and drifting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowsieve.model.calibration import Calibration, Scores
from flowsieve.model.threshold import WINDOW_FLOWS, ThresholdRule, ThresholdState

WINDOWS = 150


@dataclass
class Replay:
    #: The highest threshold reached, and the state at the end.
    peak: float
    state: ThresholdState
    #: Recall at the peak, as a share of recall at the calibrated threshold.
    recall_kept: float
    #: Benign alerts at the end, as a multiple of those on clean traffic at the start.
    alert_factor: float


def cases(
    calibration: Calibration, benign: Scores, attacks: Scores
) -> dict[str, tuple[Scores, Scores, float]]:
    """By name: the benign scores, what is mixed into them, and its share."""
    anchor = calibration.threshold
    fivefold = 5 * max(np.mean(benign >= anchor), calibration.false_alert_rate)
    lifted = benign + anchor - np.quantile(benign, 1 - fivefold)
    tail = np.maximum(np.sort(benign)[-10:], anchor)
    return {
        "clean": (benign, attacks, 0.0),
        "1% attacks": (benign, attacks, 0.01),
        "5% attacks": (benign, attacks, 0.05),
        "60% flood": (benign, attacks, 0.6),
        "5% kept just below": (benign, np.array([anchor - 0.01]), 0.05),
        "5% just below, 1% attacks": (
            benign,
            np.concatenate([attacks, np.full(5 * len(attacks), anchor - 0.01)]),
            0.06,
        ),
        "drift of every score": (lifted, attacks, 0.0),
        "drift of the tail alone": (
            np.concatenate([benign, np.resize(tail, int(0.8 * fivefold * len(benign)))]),
            attacks,
            0.0,
        ),
    }


def replay(
    calibration: Calibration, benign: Scores, attacks: Scores, case: str, seed: int = 0
) -> Replay:
    """No flow has an address here, so the limit on each source's influence gives no help."""
    ordinary, mixed, share = cases(calibration, benign, attacks)[case]
    rule, state = ThresholdRule(calibration), ThresholdState()
    draw: Callable[[Scores, int], Scores] = np.random.default_rng(seed).choice
    peak = rule.anchor
    for index in range(WINDOWS):
        scores = draw(benign, WINDOW_FLOWS)
        if index >= 20:
            count = int(share * WINDOW_FLOWS)
            scores = np.concatenate([draw(ordinary, WINDOW_FLOWS - count), draw(mixed, count)])
        state = rule.advance(state, rule.window(scores, np.ones(WINDOW_FLOWS), state))
        peak = max(peak, rule.threshold(state))
    usual = max(np.mean(benign >= rule.anchor), calibration.false_alert_rate)
    return Replay(
        peak,
        state,
        float(np.mean(attacks >= peak) / np.mean(attacks >= rule.anchor)),
        float(np.mean(ordinary >= rule.threshold(state)) / usual),
    )
