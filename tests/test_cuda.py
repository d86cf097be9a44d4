"""What only a GPU can get wrong."""

import dataclasses

import numpy as np
import pytest
import torch
from helpers import ITERATIVE, Echoes

from asradv_core import (
    PGD,
    BandPass,
    CharacterVocabulary,
    Function,
    Kenansville,
    ModuleBackend,
    Noise,
    Quantize,
    Resample,
    Shift,
    Universal,
    transcribe,
)
from asradv_core.testing import ToyBackend, assert_conforms, toy_speech

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def model():
    backend = ToyBackend()
    backend.module.cuda()
    return backend


@pytest.mark.parametrize("attack", ITERATIVE.values(), ids=ITERATIVE)
def test_an_attack_repeats_exactly_and_its_example_works_on_the_cpu(model, toy, speech, attack):
    first, second = (attack(model, [speech, toy_speech("short")], target="hi") for _ in range(2))
    np.testing.assert_array_equal(first[0].audio, second[0].audio)
    assert transcribe(toy, [example.audio for example in first]) == ["HI", "HI"]


def test_channels_and_an_ensemble_across_devices(model, toy, speech):
    channel = [
        Shift(1),
        BandPass(0, 7000),
        Resample(12000),
        Quantize(14),
        Noise(60),
        Function(lambda x, _: x),
    ]
    attack = dataclasses.replace(
        ITERATIVE["max-error"], rooms=Echoes(), channel=channel, test_draws=10
    )
    assert attack([model, toy], speech).channel.rate == 1


def test_the_kit_the_baselines_and_universal(model, speech):
    assert_conforms(model)
    assert Kenansville(snr_db=20)(model, speech).success
    assert Universal().fit(model, toy_speech("other"))(model, speech).success


def test_a_recurrent_model_in_eval_mode(speech):
    class Recurrent(torch.nn.GRU):
        def forward(self, waveforms):
            return super().forward(waveforms.unfold(1, 320, 320))[0]

    module = Recurrent(320, 3, batch_first=True).cuda().eval()
    result = PGD()(ModuleBackend(module, CharacterVocabulary("_ab", 0), 16000), speech, target="ab")
    assert result.perturbation.samples.any()
    assert torch.backends.cudnn.enabled
    assert not module.training
