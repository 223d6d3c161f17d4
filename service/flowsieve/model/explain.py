"""Why a flow scored as it did."""

import msgspec
import numpy as np

from flowsieve.feedback.bank import NO_MATCH, Bank
from flowsieve.flows import Matrix, Schema
from flowsieve.flows.columns import COLUMNS, describe_logged
from flowsieve.flows.meters import LEGACY_FLAGS, LOG_METERS
from flowsieve.model.calibration import Scores
from flowsieve.model.normal import squared_distances

_SHOWN = 5
_NEIGHBOURS = 4_000
_CHUNK = 64


class Driver(msgspec.Struct):
    feature: str
    title: str
    unit: str
    value: float | str
    #: The median of normal traffic, and the value in the normal flow most like this one.
    typical: float | str
    nearest_normal: float | str
    #: Roughly how many points of score this feature accounts for.
    contribution: float


class NearestAttack(msgspec.Struct):
    name: str
    distance: float


class Explanation(msgspec.Struct):
    score: float
    threshold: float
    #: Each member's own output. `model` is the score before any verdict.
    members: dict[str, float | None]
    features: list[Driver]
    nearest_attack: NearestAttack | None
    #: The name of the confirmed attack that the flow matches.
    match: str | None


def describe(schema: Schema, feature: str) -> tuple[str, str]:
    """A feature's plain name and unit, as this meter really measures it."""
    if schema.meter in LOG_METERS:
        return describe_logged(feature)
    if not schema.is_cicflowmeter:
        return feature, ""
    if schema.meter == "legacy" and feature in LEGACY_FLAGS:
        return f"{LEGACY_FLAGS[feature]} flag on the first packet", ""
    column = COLUMNS[feature]
    if column.unit == "time":
        return column.title, "s" if schema.meter == "python-seconds" else "µs"
    return column.title, column.unit


def explain(bank: Bank, values: Matrix, threshold: float) -> list[Explanation]:
    return [
        explanation
        for start in range(0, len(values), _CHUNK)
        for explanation in _explain(bank, values[start : start + _CHUNK], threshold)
    ]


def _explain(bank: Bank, values: Matrix, threshold: float) -> list[Explanation]:
    schema, normal = bank.model.schema, bank.normal
    scored = bank.score(values)
    members = bank.model.members(values, bank.triplet_constant)
    outputs = {"model": members.score, "triplet": members.triplet, "eanet": members.eanet}
    encoded = bank.model.score_and_encode(values)[1]

    distances = squared_distances(
        encoded, normal.encoded[:_NEIGHBOURS], normal.squares[:_NEIGHBOURS]
    )
    # The contrast must be with a flow that is plainly ordinary, and not with the flow itself.
    distances[(distances < 1e-3) | (normal.scores[:_NEIGHBOURS] > 1)] = np.inf
    neighbours = normal.values[distances.argmin(axis=1)]
    contributions = _contributions(bank, values, neighbours)

    attacks, names = bank.known_attacks
    attack_distances = squared_distances(encoded, attacks)
    explanations = []
    for row, shares in enumerate(contributions):
        columns = np.argsort(-shares, kind="stable")[:_SHOWN].tolist()
        drivers = [
            Driver(
                schema.features[column],
                *describe(schema, schema.features[column]),
                value=schema.cell(column, values[row, column]),
                typical=schema.cell(column, normal.typical[column]),
                nearest_normal=schema.cell(column, neighbours[row, column]),
                contribution=share,
            )
            for column in columns
            if (share := round(float(shares[column]), 3)) > 0
        ]
        nearest = None
        if names:
            place = attack_distances[row].argmin()
            nearest = NearestAttack(
                names[place], round(attack_distances[row, place].item() ** 0.5, 3)
            )
        match = NO_MATCH if scored.matches is None else scored.matches.verdicts[row]
        explanations.append(
            Explanation(
                score=float(scored.scores[row]),
                threshold=threshold,
                members={
                    name: None if output is None else float(output[row])
                    for name, output in (outputs | members.others).items()
                },
                features=drivers,
                nearest_attack=nearest,
                match=None if match == NO_MATCH else bank.attacks[match].name,
            )
        )
    return explanations


def _contributions(bank: Bank, values: Matrix, neighbours: Matrix) -> Scores:
    """Swap each feature between a flow and its normal neighbour, and average the two changes.

    Flow features repeat one another, so taking one away often changes nothing. Adding it to the
    neighbour still shows what it is worth.
    """
    rows, columns = np.nonzero(values != neighbours)
    swaps = np.arange(len(rows))
    without, added = values[rows], neighbours[rows]
    without[swaps, columns], added[swaps, columns] = (
        neighbours[rows, columns],
        values[rows, columns],
    )
    scores = bank.score(np.concatenate([values, neighbours, without, added])).scores
    own, ordinary, lowered, raised = np.split(scores, np.cumsum([len(values)] * 2 + [len(rows)]))
    contributions = np.zeros(values.shape)
    contributions[rows, columns] = (own[rows] - lowered + raised - ordinary[rows]) / 2
    return contributions
