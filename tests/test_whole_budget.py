"""The file uses the budget up, and never exceeds it, however quiet the recording."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asradv_core import FGSM, PGD, Audio, MaxError, WhiteNoise, load_audio, snr_db
from asradv_core.optim import norms
from asradv_core.optim.rounding import to_grid
from asradv_core.testing import toy_speech

ATTACKS = {
    "noise": WhiteNoise(snr_db=40),
    "fgsm": FGSM(snr_db=40),
    "fgsm-2": FGSM(snr_db=40, norm=2),
    "pgd-2": PGD(snr_db=40, norm=2, num_iter=10),
    "max-error": MaxError(snr_db=40, num_iter=5),
}


@pytest.mark.parametrize("dbfs", [-30, -48, -56, -70])
@pytest.mark.parametrize("attack", ATTACKS.values(), ids=ATTACKS)
def test_a_quiet_recording_gets_the_whole_budget(toy, speech, tmp_path, attack, dbfs):
    gain = 10 ** (dbfs / 20) / np.sqrt(np.mean(speech.samples**2))
    run = attack(toy, Audio(speech.samples * gain, 16000)).save(tmp_path)
    files = (next((run / part).rglob("*.wav")) for part in ("clean", "audio"))
    clean, adversarial = map(load_audio, files)
    assert 40 <= snr_db(clean, adversarial) <= 40.3


@given(st.integers(0, 999), st.floats(0.05, 300), st.sampled_from([1, 2, math.inf]))
def test_rounding_lands_on_the_grid_next_to_each_sample_and_within_the_norm(seed, units, norm):
    delta = torch.randn(2, 500, generator=torch.Generator().manual_seed(seed)) * units / 32768
    rounded = to_grid(delta, norm)
    assert torch.equal(rounded * 32768, (rounded * 32768).round())
    assert (rounded - delta).abs().max() < 1 / 32768
    assert (norms.size(rounded, norm) <= norms.size(delta, norm) * (1 + 1e-6)).all()


def test_the_longest_clip_keeps_its_budget(toy):
    clip = toy_speech(" ".join(["the red fox ran"] * 90))
    assert 35 <= MaxError(num_iter=2)(toy, clip).snr_db < 35.05
