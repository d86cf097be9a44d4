"""Each paper's attack follows its paper's rules."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import LinearModel

from asradv_core import BIM, FGSM, PGD, CarliniWagner, Imperceptible, SettingError, Stage1, Stage2

UNIT = 1 / 32768


@pytest.mark.parametrize("norm", [math.inf, 2, 1])
@pytest.mark.parametrize("targeted", [True, False])
def test_fgsm_is_one_normalised_step(speech, norm, targeted):
    model = LinearModel(speech.samples, gap=1.0)
    weights = model.weights.numpy()
    goal = {"target" if targeted else "label": "a"}
    result = FGSM(epsilon=0.5, norm=norm, bits=None)(model.backend(), speech, **goal)
    step = np.sign(weights) if norm == math.inf else weights / np.linalg.norm(weights, norm)
    np.testing.assert_allclose(result.perturbation, (0.5 if targeted else -0.5) * step, atol=1e-7)
    assert result.passes == 1


def test_bims_defaults(toy, speech):
    assert BIM()(toy, speech).passes == 13
    assert [BIM(epsilon=n / 1000, alpha=0.001).num_iter for n in (4, 8, 70)] == [5, 10, 74]
    one_step = BIM(epsilon=0.01, num_iter=1, bits=None)(toy, speech).perturbation
    assert np.abs(one_step).max() == pytest.approx(0.001, rel=1e-3)


def test_pgds_default_step_and_start(toy, speech, history):
    PGD(epsilon=0.01, bits=None)(toy, speech)
    start, second = (step.delta for step in history[:2])
    assert len(history) == 40
    assert start.std() == pytest.approx(0.01 / math.sqrt(3), rel=0.02)
    assert (second - start).abs().max() == pytest.approx(2.5 * 0.01 / 40, rel=1e-3)


def test_pgds_seed_matters(toy, speech):
    assert not np.array_equal(*(PGD(num_iter=1)(toy, speech, seed=s).audio for s in (0, 1)))


def test_restarts_keep_the_best_loss(toy, speech, history):
    result = PGD(num_iter=2, restarts=4, snr_db=50)(toy, speech, target="no chance")
    endings = history[2::3]
    assert len({step.loss for step in endings}) == 4
    assert torch.equal(
        torch.tensor(result.perturbation.samples), min(endings, key=lambda s: s.loss).delta
    )
    assert result.passes == 8
    with pytest.raises(SettingError, match="random_start"):
        PGD(restarts=2, random_start=False)


def test_early_stop_drops_only_the_finished_clips(toy, speech):
    easy, hard = BIM(early_stop=True)(
        toy, [speech, speech.samples * 0.4], target=["hello word", "zz qq"]
    )
    assert easy.success
    assert easy.passes < hard.passes


@pytest.mark.parametrize(
    "attack",
    [
        CarliniWagner(num_iter=150, learning_rate=1e-3),
        Imperceptible(stage1=Stage1(num_iter=150), stage2=Stage2(num_iter=1)),
    ],
)
def test_the_bound_shrinks_after_a_successful_check(toy, speech, history, attack):
    attack(toy, speech, target="hi")
    assert history[0].bound == 2000 * UNIT
    shrinks = 0
    for number, (now, then) in enumerate(pairwise(history[:151])):
        due = number and number % 10 == 0 and now.met
        shrinks += bool(due)
        expected = 0.8 * min(now.bound, now.float_peak) if due else now.bound
        assert then.bound == pytest.approx(expected)
        assert then.step_scale == pytest.approx(0.8**shrinks, rel=1e-4)
    assert shrinks > 1


def test_cw_returns_the_quietest_success_not_the_last_iterate(toy, speech, history):
    result = CarliniWagner(num_iter=200, learning_rate=2e-3)(toy, speech, target="hi")
    assert not history[-1].met
    assert result.success
    assert np.abs(result.perturbation).max() == min(s.delta.abs().max() for s in history if s.met)


def test_the_margin_stage_refines_the_ctc_stage(toy, speech):
    first, both = (
        CarliniWagner(num_iter=60, learning_rate=1e-3, loss=loss)(toy, speech, target="hi")
        for loss in ("ctc", "margin")
    )
    assert both.success
    assert both.peak_db < first.peak_db
    with pytest.raises(SettingError, match="needs a target"):
        CarliniWagner(loss="margin")(toy, speech)


def test_silence_is_a_hinge_that_reaches_zero(toy, speech, history):
    assert CarliniWagner(num_iter=60, learning_rate=1e-3)(toy, speech, target="").success
    assert min(step.loss for step in history) == 0


def test_a_bound_in_decibels(toy, speech):
    assert (
        -50.3 < CarliniWagner(db_bound=-50, num_iter=30)(toy, speech, target="zebra").peak_db <= -50
    )


def test_stage_2_adapts_alpha_and_lowers_l_theta(toy, speech, history):
    stage1 = Stage1(num_iter=30)
    result = Imperceptible(stage1=stage1, stage2=Stage2(num_iter=300))(toy, speech, target="hi")
    steps = history[31:]
    for number, (now, then) in enumerate(pairwise(steps)):
        raised = number and number % 20 == 0 and now.met
        lowered = number and number % 50 == 0 and not now.met
        assert then.weight == pytest.approx(now.weight * (1.2 if raised else 0.8 if lowered else 1))
    assert steps[-1].weight > 0.06
    barely = Imperceptible(stage1=stage1, stage2=Stage2(num_iter=1))(toy, speech, target="hi")
    assert result.success
    assert result.l_theta < barely.l_theta / 10


def test_stage_2s_step_decays():
    assert [Stage2().step_size(step) / UNIT for step in (2999, 3000)] == pytest.approx([1, 0.1])
