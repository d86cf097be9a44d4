"""A folder never answers for another experiment, and knows its own again."""

import threading
from functools import partial

import numpy as np
import pytest
import soundfile
import torch
from helpers import made_by

from asradv_core import (
    FGSM,
    PGD,
    Channel,
    Function,
    MaxError,
    WhiteNoise,
    attack_dataset,
    defended,
    load_backend,
    score,
)
from asradv_core.runs.identity import digest
from asradv_core.testing import ToyBackend, toy_speech

ROWS = [{"audio": toy_speech("good day"), "text": "good day"}]
NOISE = WhiteNoise(snr_db=60)


def times(samples, rate, gain=1.0):
    return samples * gain


def closure(gain):
    return lambda samples, _: samples * gain


def from_globals(gain):
    return eval("lambda samples, _: samples * GAIN", {"GAIN": gain})


def from_code(gain):
    return eval(f"lambda samples, _: samples * {gain}")


def by_default(gain):
    return lambda samples, _, gain=gain: samples * gain


class Scaler:
    def __init__(self, gain):
        self._gain, self.calls = np.float32([gain]), 0

    def __call__(self, samples, _):
        self.calls += 1
        return samples * self._gain


class Learnt(Channel):
    def __init__(self, gain):
        self.network = torch.nn.Conv1d(1, 1, 1, bias=False).requires_grad_(False)
        self.network.weight.fill_(gain)

    def transform(self, waveform, sample_rate, draw):
        return self.network(waveform[None])[0]


DEFENCES = {
    "closure": lambda gain: Function(closure(gain)),
    "partial": lambda gain: Function(partial(times, gain=gain)),
    "global": lambda gain: Function(from_globals(gain)),
    "code": lambda gain: Function(from_code(gain)),
    "default": lambda gain: Function(by_default(gain)),
    "object": lambda gain: Function(Scaler(gain)),
    "method": lambda gain: Function(Scaler(gain).__call__),
    "network": Learnt,
}


@pytest.mark.parametrize("make", DEFENCES.values(), ids=DEFENCES)
def test_a_defence_is_known_by_what_it_does(make, tmp_path):
    def run(gain):
        model = defended(ToyBackend(), make(gain))
        study, made = made_by(attack_dataset, model, ROWS, tmp_path, attack=NOISE)
        return study.cells[0].clean_wer.value, len(made)

    assert [run(1.0), run(1.0), run(0.0), run(1.0)] == [(0, 1), (0, 0), (1, 1), (0, 0)]


def test_a_channel_or_a_loss_of_an_attack_counts_too(toy, tmp_path):
    def with_loss(temperature):
        return PGD(num_iter=1, loss=lambda scores: -scores.nll(temperature))

    attacks = [with_loss(t) for t in (1, 1, 2)] + [FGSM(channel=Learnt(g)) for g in (1, 1, 0.5)]
    counts = [len(made_by(attack_dataset, toy, ROWS, tmp_path, attack=a)[1]) for a in attacks]
    assert counts == [1, 0, 1, 1, 0, 1]


def test_what_cannot_be_read_is_never_reused(toy, tmp_path):
    lock = threading.Lock()
    model = defended(toy, Function(lambda samples, _: samples * (not lock.locked())))
    for _ in range(2):
        assert len(made_by(attack_dataset, model, ROWS, tmp_path, attack=NOISE)[1]) == 1


def test_weights_count_despite_a_revision_for_sources_and_victims(toy, tmp_path):
    victim = ToyBackend()
    victim.name, victim.details, toy.details = "victim", {"revision": "a"}, {"revision": "a"}
    attack_dataset(toy, ROWS, tmp_path, attack=NOISE)
    assert [cell.clean_wer.value for cell in score(tmp_path, victim).cells] == [0, 0]
    victim.module.basis.copy_(victim.module.basis.flip(1))
    assert [cell.clean_wer.value > 0 for cell in score(tmp_path, victim).cells] == [False, True]
    toy.module.basis.copy_(victim.module.basis)
    assert attack_dataset(toy, ROWS, tmp_path, attack=NOISE).cells[0].clean_wer.value > 0


def test_a_real_model_is_the_same_after_use_and_another_with_one_weight_changed(speech):
    used, fresh = (load_backend("facebook/wav2vec2-base-960h", device="cpu") for _ in range(2))
    MaxError(num_iter=1)(used, speech)
    assert digest(fresh, has_weights=True) == digest(used, has_weights=True)
    fresh.module.lm_head.weight.data[-1, -1] += 1e-3
    assert digest(fresh, has_weights=True) != digest(used, has_weights=True)


def test_the_end_of_a_long_file_counts(toy, tmp_path):
    for last in ("cat", "dog"):
        parts = toy_speech("a long and steady opening phrase"), toy_speech(last)
        soundfile.write(tmp_path / "a.wav", np.concatenate([part.samples for part in parts]), 16000)
        study = attack_dataset(toy, tmp_path / "a.wav", tmp_path / "run", attack=NOISE)
        assert study.result().clean_transcript.endswith(last.upper())


def test_a_name_labels_a_defence_and_redoes_nothing(toy, tmp_path):
    for name, count in (("denoiser", 1), ("renamed", 0)):
        model = defended(toy, Function(times), name=name)
        study, made = made_by(attack_dataset, model, ROWS, tmp_path, attack=NOISE)
        assert (study.cells[0].model, len(made)) == (f"toy behind {name}", count)
