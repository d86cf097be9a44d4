"""Losses, attacks and gradient shaping that users bring."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from asradv_core import (
    BIM,
    FGSM,
    PGD,
    R1,
    Attack,
    BudgetedAttack,
    CarliniWagner,
    CharacterVocabulary,
    Imperceptible,
    MaxError,
    MinDistortion,
    ModuleBackend,
    SettingError,
    attack_dataset,
    defended,
    evaluate,
    transfer,
)
from asradv_core.optim import direction
from asradv_core.testing import ToyAttention, ToyBackend, ToyTransducer


@pytest.mark.parametrize("family", [ToyBackend, ToyAttention, ToyTransducer])
@pytest.mark.parametrize("kind", [FGSM, BIM, PGD])
def test_a_loss_of_ones_own_is_followed(family, speech, kind):
    def attack(loss):
        return kind(loss=loss, norm=2, snr_db=40)(family(), speech)[0]

    np.testing.assert_array_equal(attack(lambda scores: -scores.nll()).audio, attack(None).audio)
    assert attack(lambda scores: -scores.nll(temperature=1.5)).success
    assert not attack(lambda scores: -0 * scores.nll()).success


@pytest.mark.parametrize("loss", ["ctc", lambda scores: scores.nll().sum(), lambda scores: 1.0])
def test_a_loss_that_is_none_is_refused(toy, speech, loss):
    with pytest.raises(SettingError, match="loss must"):
        FGSM(loss=loss)(toy, speech)


@dataclass(frozen=True, kw_only=True)
class TwoSteps(BudgetedAttack):
    norm: float = 2

    def perturb(self, problem):
        delta = torch.zeros_like(problem.clean)
        for _ in range(2):
            loss = problem.score(delta.requires_grad_()).nll().sum()
            (gradient,) = torch.autograd.grad(loss, delta)
            delta = delta.detach() + self.radius(problem)[:, None] / 2 * direction(gradient, 2)
        return delta


@dataclass(frozen=True, kw_only=True)
class LoudestHum(Attack):
    snr_db: float = 10
    needs_gradient = False

    def perturb(self, problem):
        hum = torch.arange(problem.clean.shape[1]).mul(np.pi / 8).sin() * problem.mask
        delta = (
            direction(hum, 2) * problem.clean.norm(dim=1, keepdim=True) / 10 ** (self.snr_db / 20)
        )
        assert problem.transcribe(delta) != problem.transcribe(0 * delta)
        return delta


@pytest.mark.parametrize(("attack", "passes"), [(TwoSteps(), 2), (LoudestHum(), 0)])
def test_an_attack_of_ones_own_follows_the_budgets_and_is_counted(
    toy, speech, tmp_path, attack, passes
):
    settings = {"attacks": attack, "snr_db": [35, 25]}
    for study in (
        evaluate(toy, speech, tmp_path / "a", **settings),
        transfer(toy, "toy:b", speech, tmp_path / "b", **settings),
    ):
        own = [e for e in study.result() if e.condition.startswith(type(attack).__name__)]
        assert [(example.passes, example.success) for example in own] == [(passes, True)] * 2
        assert own[0].snr_db >= 35 > own[1].snr_db >= 25


class Residual(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.front, self.head = torch.nn.Linear(320, 8), torch.nn.Linear(8, 3)
        self.blocks = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(4))

    def forward(self, waveforms):
        x = self.front(waveforms.unfold(1, 320, 320))
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


def test_named_branches_are_damped_for_our_attacks_alone(speech):
    module = Residual()

    def made(attack, **branches):
        model = ModuleBackend(module, CharacterVocabulary("_ab", 0), 16000, **branches)
        return attack(model, speech, target="ab").perturbation.samples

    ours, theirs = MaxError(num_iter=2, bits=None), FGSM(norm=2, bits=None)
    assert np.array_equal(made(theirs), made(theirs, branches=["blocks.*"]))
    assert np.array_equal(made(ours), made(ours, branches={"blocks.*": 1.0}))
    assert not np.array_equal(made(ours), made(ours, branches=["blocks.*"]))
    by_half = {"blocks.0": 0.9, "blocks.1": 0.9, "blocks.*": 0.3}
    assert np.array_equal(
        made(ours, branches=by_half), made(ours, branches={"blocks.*": (0.9, 0.3)})
    )
    for branches, cause in ((["block.*"], "no submodule"), ({"head": 2}, "at most 1")):
        with pytest.raises(SettingError, match=cause):
            made(ours, branches=branches)


@pytest.mark.parametrize(
    ("attack", "name"),
    [
        (MinDistortion(success_rate=0.5), "success_rate"),
        (MinDistortion(success_rate=0.5, channel="resample"), "success_rate"),
        (BIM(draws=4, channel="quantize"), "draws"),
        (BIM(test_draws=7), "test_draws"),
        (CarliniWagner(kappa=3), "kappa"),
        (Imperceptible(r1=R1(num_iter=5)), "r1"),
        (Imperceptible(mode="robust", rooms="shoebox", margin_db=1), "margin_db"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(toy, speech, tmp_path, attack, name):
    with pytest.raises(SettingError, match=f"^{name} has no effect"):
        attack(toy, speech, target="a")
    with pytest.raises(SettingError, match=f"^{name} has no effect"):
        attack_dataset(toy, speech, tmp_path / "run", attack=attack, target="a")
    assert not (tmp_path / "run").exists()


def test_a_random_defence_gives_those_settings_their_effect(toy, speech):
    attack = MinDistortion(success_rate=0.5, draws=2, num_iter=10)
    assert attack(defended(toy, "noise:50"), speech, target="a").passes == 10
