"""What the bank promises, beyond what tests/api/test_verdicts.py shows through HTTP."""

from datetime import UTC, datetime

import msgspec
import numpy as np
import polars as pl
import pytest

from flowsieve import demo
from flowsieve.feedback import exceptions, matchers
from flowsieve.feedback.bank import NO_MATCH, Bank
from flowsieve.feedback.verdicts import Verdict
from flowsieve.ids import new_id
from flowsieve.model.threshold import CAP
from tests.model.real import values_of


def verdict(kind, flows):
    objects = tuple(msgspec.Raw(msgspec.json.encode(flow)) for flow in flows.to_dicts())
    return Verdict(new_id(), kind, "", objects, datetime.now(UTC), "")


@pytest.fixture(scope="module")
def values(demo_model):
    return values_of(demo.FLOWS, demo_model)


@pytest.fixture(scope="module")
def verdicts(demo_model, demo_flows, values):
    """Two attacks confirmed, and the highest-scoring benign flows cleared."""
    ranked = demo_flows[np.argsort(-demo_model.score(values))]
    return [
        verdict("attack", demo_flows.filter(label="Beacon").head(5)),
        verdict("attack", demo_flows.filter(label="SSH brute force").head(5)),
        verdict("benign", ranked.filter(label="benign").head(20)),
    ]


@pytest.fixture(scope="module")
def bank(demo_model, verdicts):
    return Bank(demo_model, verdicts)


def test_a_match_outscores_any_live_threshold_and_no_other_flow_rises(bank, demo_model, values):
    scored, alone = bank.score(values), demo_model.score(values)
    matched = scored.matches.verdicts != NO_MATCH
    assert alone[matched].min() < demo_model.calibration.threshold
    assert scored.scores[matched].min() >= demo_model.calibration.threshold + CAP
    assert (scored.scores[~matched] <= alone[~matched] + 1e-4).all()


def test_a_flows_score_does_not_depend_on_its_batch(bank, values):
    whole, lone = bank.score(values), [bank.score(row[None]) for row in values[::7]]
    np.testing.assert_allclose([one.scores[0] for one in lone], whole.scores[::7], atol=1e-4)
    assert [one.matches.verdicts[0] for one in lone] == whole.matches.verdicts[::7].tolist()


def test_the_order_of_changes_leaves_no_trace(bank, demo_model, verdicts, values):
    changed = Bank(demo_model, verdicts[1:]).with_verdicts(verdicts[:1]).with_verdicts(verdicts)
    np.testing.assert_allclose(changed.score(values).scores, bank.score(values).scores, atol=1e-6)


def test_a_full_bank_learns_the_newest_attack_and_says_so_of_the_older(
    demo_model, demo_flows, values, monkeypatch
):
    monkeypatch.setattr(matchers, "MAX_MATCHERS", 1)
    missed = demo_flows.filter(pl.Series(demo_model.score(values) < 3))
    older, newer = (verdict("attack", missed.filter(label=n).head(1)) for n in ("benign", "Beacon"))
    full = Bank(demo_model, [older, newer])
    assert (full.matcher_count, full.effect(newer).effective) == (1, 1)
    assert "no room" in full.effect(older).note


def test_a_verdict_that_the_model_cannot_read_is_held_and_changes_nothing(
    bank, verdicts, demo_flows, values
):
    foreign = verdict("attack", demo_flows.head(1).select("flow_duration"))
    later = bank.with_verdicts([foreign, *verdicts])
    assert later.holds(foreign)
    assert "cannot use it" in later.effect(foreign).note
    np.testing.assert_array_equal(later.score(values).scores, bank.score(values).scores)


def test_an_exception_stops_half_way_to_an_attack_and_spares_higher_scores():
    chosen = exceptions.choose_exceptions(np.array([[0.0]]), np.array([4.0]), np.array([[2.0]]))
    flows, scores = np.array([[0.9], [1.1], [0.0]]), np.array([4.0, 4.0, 5.0])
    assert chosen.cover(flows, scores).tolist() == [True, False, False]


def test_repeats_share_an_exception_and_the_first_flows_get_the_room():
    places = 10.0 * np.arange(exceptions.MAX_EXCEPTIONS + 50)[:, None]
    flows = places.repeat(3, axis=0)
    chosen = exceptions.choose_exceptions(flows, np.full(len(flows), 4.0), np.empty((0, 1)))
    np.testing.assert_array_equal(chosen.centres, places[: exceptions.MAX_EXCEPTIONS])
