from dataclasses import replace

import numpy as np
import pytest

from flowsieve.errors import FlowsieveError
from flowsieve.lifecycle.training_set import Rows
from flowsieve.model.model import Model
from flowsieve_training import training
from flowsieve_training.evaluation import Curve
from flowsieve_training.holdout import divide
from flowsieve_training.options import Options
from flowsieve_training.training import train
from flowsieve_training.triplet.augmentation import draw_triplets
from tests.training.sites import attacks, benign, rows, sample, site, unseen


def curve(bundle, member="score"):
    values, is_attack = unseen()
    return Curve(getattr(Model(bundle).members(values), member), is_attack)


def notes(bundle):
    return " ".join(bundle.manifest.notes)


@pytest.mark.parametrize("member", ["score", "triplet", "eanet"])
@pytest.mark.parametrize("preset", ["default", "as published"])
def test_each_member_learns_the_attacks(trainings, preset, member):
    assert curve(trainings[preset].bundle, member).auroc > 0.9


def test_hidden_attacks_are_counted_and_do_not_raise_the_threshold(trainings):
    bundle = trainings["default"].bundle
    assert bundle.manifest.summary["hidden_share"] == pytest.approx(100 / 1600, rel=0.4)
    assert bundle.manifest.calibration.verified
    assert curve(bundle).recall(3.0) > 0.8
    assert curve(bundle).false_positive_rate(3.0) < 0.01
    known = {row.tobytes() for row in attacks(0)}
    assert sum(row.tobytes() in known for row in bundle.references) < 20


def test_a_family_that_hides_alone_in_the_traffic_is_not_learnt_as_normal():
    names, values = np.array(sample().attack_names), sample().attacks.values
    families = {name: values[names == name] for name in sorted(set(names))}
    ssh = next(flows for name, flows in families.items() if "SSH" in name)
    data = replace(
        site(),
        unlabelled=rows(benign(0, 2_000), ssh[1::2]),
        attacks=rows(*(flows[::2][:12] for flows in families.values())),
        attack_names=["attack"] * 12 * len(families),
    )
    model = Model(train(data))
    assert np.mean(model.score(ssh[24::2]) >= 3) > 0.8
    assert np.mean(model.score(benign(2_000)) >= 3) < 0.01


def test_eanet_reports_its_weights_and_a_threshold_that_separates(trainings):
    bundle = trainings["default"].bundle
    summary = bundle.manifest.summary
    assert len(summary["detector_weights"]) == 5
    assert all(0.8 < weight < 1 for weight in summary["detector_weights"].values())
    eanet = curve(bundle, "eanet")
    assert eanet.recall(summary["eanet_threshold"]) > 0.7
    assert eanet.false_positive_rate(summary["eanet_threshold"]) < 0.03


def test_with_no_labels_the_one_class_detectors_score(trainings):
    bundle = trainings["no labels"].bundle
    assert Model(bundle).members(benign(0, 5)).triplet is None
    assert curve(bundle).auroc > 0.85
    assert not bundle.manifest.calibration.verified
    assert "miss most attacks" in notes(bundle) and "unverified" in notes(bundle)


def test_one_labelled_attack_is_enough_to_train():
    bundle = train(site(labels=1, hidden=20, unlabelled=600))
    assert Model(bundle).score(bundle.attacks)[0] > curve(bundle).threshold_at(0.01)
    assert not bundle.manifest.calibration.verified
    assert "1 labelled attack," in notes(bundle)


def test_a_quiet_period_verifies_the_calibration():
    bundle = train(site(labels=5, hidden=0, unlabelled=0, trusted=2000), Options(0.02))
    assert bundle.manifest.calibration.verified
    assert 0.004 < curve(bundle).false_positive_rate(bundle.manifest.calibration.threshold) < 0.05
    assert "trusted benign" in notes(bundle) and "too little data" not in notes(bundle)


def test_full_labels_keep_a_bounded_bank_with_every_family():
    data = site(labels=400, hidden=0, unlabelled=0, trusted=2000)
    many = np.concatenate([np.tile(data.attacks.values, (3, 1)), attacks(0, 1)])
    names = [*data.attack_names * 3, "rare"]
    bundle = train(replace(data, attacks=replace(rows(many), values=many), attack_names=names))
    assert len(bundle.attacks) == 1000
    assert set(bundle.manifest.attack_names) == set(names)
    assert curve(bundle).recall_at(0.005) > 0.97


def test_too_little_data_for_the_rate_is_said(trainings):
    assert "too little data for a false-alert rate of 0.001" in notes(trainings["default"].bundle)


def test_labels_that_look_like_ordinary_traffic_get_a_warning(trainings):
    wrong = replace(site(labels=60, hidden=0, unlabelled=600), attacks=rows(benign(2000, 2060)))
    assert "the labels are wrong" in notes(train(wrong))
    assert "the labels are wrong" not in notes(trainings["default"].bundle)


def test_too_few_different_flows_are_refused():
    repeated = rows(np.tile(benign(0, 10), (100, 1)))
    with pytest.raises(FlowsieveError, match=r"at least 50 different.*hold 10\."):
        train(replace(site(), unlabelled=repeated))


def test_flows_that_nearly_all_repeat_still_train():
    bundle = train(
        replace(site(), unlabelled=rows(np.tile(benign(0, 1), (3000, 1)), benign(1, 60)))
    )
    assert Model(bundle).score(benign(0, 1))[0] < 1
    assert np.isfinite(Model(bundle).score(unseen()[0])).all()


def test_the_same_seed_gives_the_same_model_and_another_does_not(trainings):
    assert train(site()).files() == trainings["default"].bundle.files()
    assert train(site(), Options(seed=1)).graph != trainings["default"].bundle.graph


def test_held_out_rows_reach_the_calibration_but_not_the_graph(trainings):
    data = site(labels=0, hidden=0)
    _, held = divide(data, np.random.default_rng(0))
    keys = {row.tobytes() for row in held.unlabelled}
    values = data.unlabelled.values.copy()
    values[[row.tobytes() in keys for row in values]] *= 2
    bundle = training.train(replace(data, unlabelled=replace(data.unlabelled, values=values)))
    assert bundle.graph == trainings["no labels"].bundle.graph
    assert bundle.manifest.calibration != trainings["no labels"].bundle.manifest.calibration


def test_flows_with_times_are_held_out_in_stretches_of_time():
    times = np.random.default_rng(0).permutation(6000).astype(float)
    timed = Rows(times[:, None].astype(np.float32), times, 6000)
    none = Rows(timed.values[:0], times[:0], 0)
    learning, held = divide(
        replace(site(), benign=timed, unlabelled=none, attacks=none), np.random.default_rng(0)
    )
    seconds = np.sort(held.trusted[:, 0])
    assert len(seconds) == 1500 and (np.diff(seconds) > 1).sum() < 20
    assert sorted([*seconds, *learning.values[:, 0]]) == list(range(6000))


def test_a_triplets_label_is_four_for_each_attack_in_it():
    is_attack = np.arange(50) < 5
    drawn, labels = draw_triplets(
        1.0 * is_attack, 1.0 * ~is_attack, (20, 512), np.random.default_rng(0)
    )
    assert (labels == 4 * is_attack[drawn].sum(axis=-1)).all()
    assert (labels == 0).mean() == pytest.approx(0.5, abs=0.03)
    assert len(np.unique(is_attack[drawn].reshape(-1, 3), axis=0)) == 8
