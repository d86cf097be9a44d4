"""What the loop does that no paper asks for."""

import numpy as np
import pytest
import torch
from helpers import LinearModel, Wrapped

from asradv_core import BIM, MaxError, MinDistortion, transcribe
from asradv_core.tensors import scale_gradient
from asradv_core.testing import ToyBackend, toy_speech


@pytest.mark.parametrize(("lead", "passes"), [(0.005, 3), (0.05, 2)])
def test_a_near_tie_is_not_yet_a_success(speech, lead, passes):
    model = LinearModel(speech.samples, gap=1.0)
    step = (model.gap + lead) / float(model.weights.norm())
    attack = BIM(epsilon=1.0, alpha=step, norm=2, num_iter=5, early_stop=True, bits=None)
    result = attack(model.backend(), speech, target="a")
    assert (result.success, result.passes) == (True, passes)


@pytest.mark.parametrize(("clean", "closed"), [("go ", True), ("go", False)])
def test_our_attacks_keep_the_separator_with_which_the_model_ends_a_clip(toy, clean, closed):
    result = MinDistortion(measure="snr")(toy, toy_speech(clean), target="no")
    samples = torch.from_numpy(result.audio.samples)[None]
    path = toy.emissions(samples, torch.tensor([samples.shape[1]])).logits[0].argmax(dim=-1)
    assert result.success
    assert (int(path[path != toy.vocabulary.blank][-1]) in toy.vocabulary.separators) == closed


def test_the_steepest_model_of_an_ensemble_does_not_drown_the_others(speech):
    def direction(attack, steepness):
        steep = Wrapped(lambda waveforms: scale_gradient(waveforms, steepness))
        other = ToyBackend(name="other")
        other.module.basis.copy_(other.module.basis.roll(3, 1))
        assert transcribe(other, speech) != transcribe(steep, speech)
        return attack([steep, other], speech, target="hi").perturbation.samples

    def likeness(attack):
        return np.corrcoef(direction(attack, 1), direction(attack, 1024))[0, 1]

    assert likeness(MaxError(num_iter=2, snr_db=55, bits=None)) == pytest.approx(1)
    assert likeness(BIM(num_iter=1, norm=2, bits=None)) < 0.95
