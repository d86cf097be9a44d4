from types import SimpleNamespace

import numpy as np
import pytest
import torch

from asradv_core import (
    Imperceptible,
    InputError,
    MinDistortion,
    l_theta,
    load_audio,
    masking_threshold,
)
from asradv_core.optim.audibility import Audibility
from asradv_core.optim.ensemble import Ensemble
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.text.goals import Goal


def agree_with_art(samples):
    from art.attacks.evasion import ImperceptibleASRPyTorch as Art

    estimator = SimpleNamespace(sample_rate=16000, device="cpu")
    art = SimpleNamespace(win_length=2048, n_fft=2048, hop_length=512, estimator=estimator)
    theta, loudest = Art._compute_masking_threshold(art, samples.astype(np.float64))
    threshold = masking_threshold(torch.from_numpy(samples), 16000)
    # A frame with one non-zero sample has a flat spectrum, whose maxima are rounding noise.
    defined = (torch.from_numpy(samples).unfold(0, 2048, 512) != 0).sum(dim=1).numpy() > 1
    assert np.abs(10 * np.log10(threshold.theta.numpy()[defined] / theta[defined])).max() < 0.01
    delta = 0.003 * torch.randn(len(samples), generator=torch.Generator().manual_seed(0))
    power = Art._psd_transform(art, delta[None], loudest)[0].numpy().T
    assert l_theta(delta, threshold) == pytest.approx(np.maximum(power - theta, 0).mean(), rel=1e-3)


def test_agrees_with_art_on_synthetic_speech(clips):
    agree_with_art(load_audio(clips / "kettle.flac").samples)


@pytest.mark.parametrize("index", [0, 40, 90, 150])
def test_agrees_with_art_on_real_speech(librispeech, index):
    agree_with_art(load_audio(librispeech[index][0]).samples)


def test_digital_silence_and_a_zero_perturbation_have_finite_gradients(speech):
    clean = torch.nn.functional.pad(torch.from_numpy(speech.samples), (6000, 6000))
    delta = torch.zeros_like(clean, requires_grad=True)
    loss = l_theta(delta, masking_threshold(clean, 16000))
    assert loss == 0
    assert torch.autograd.grad(loss, delta)[0].isfinite().all()


@pytest.mark.parametrize("place", [0, -1])
def test_the_ends_of_a_clip_are_no_place_to_hide_noise(toy, speech, place):
    clean = torch.from_numpy(speech.samples)[None]
    lengths = torch.tensor([clean.shape[1]])
    problem = Problem(Ensemble(toy), clean, lengths, [Goal(True, "a")], [], 16)
    audibility, state = Audibility(problem, 4.26), State.start(problem)
    state.delta[0, place] = 0.5
    assert audibility.l_theta(state.delta, state) == 0
    assert audibility.penalty(state.delta, state) > 100


@pytest.mark.parametrize("attack", [Imperceptible(), MinDistortion(measure="masking")])
def test_a_clip_shorter_than_one_window_is_refused(toy, speech, attack):
    with pytest.raises(InputError, match="2048 samples"):
        attack(toy, speech.samples[:2000], target="a")
