"""Every attack, on CTC, attention and transducer models."""

import dataclasses

import numpy as np
import pytest
import torch
from helpers import ALL, ITERATIVE, Echoes

from asradv_core import (
    BIM,
    FGSM,
    IR1,
    IR2,
    PGD,
    R1,
    R2,
    CarliniWagner,
    Imperceptible,
    InputError,
    MinDistortion,
    Universal,
    defended,
    evaluate,
    load_audio,
    load_backend,
    normalize,
    transcribe,
)
from asradv_core.testing import ToyAttention, ToyBackend, ToyTransducer, check_backend, toy_speech

FAMILIES = [ToyBackend, ToyAttention, ToyTransducer]
TARGETED = ITERATIVE | {"margin": CarliniWagner(num_iter=60, learning_rate=1e-3, loss="margin")}


@pytest.fixture(params=FAMILIES[1:], ids=["attention", "transducer"])
def model(request):
    return request.param()


def test_it_reads_toy_speech_and_conforms(model):
    texts = ["hello world", "a", "all's well"]
    assert transcribe(model, list(map(toy_speech, texts))) == list(map(str.upper, texts))
    assert [o.check for o in check_backend(model) if o.status != "passed"] == ["framework"]


@pytest.mark.parametrize("attack", TARGETED.values(), ids=TARGETED)
@pytest.mark.parametrize("target", ["good day", ""])
def test_each_attack_reaches_a_target(model, speech, attack, target):
    result = attack(model, speech, target=target)
    assert (result.success, normalize(transcribe(model, result.audio)[0])) == (True, target)
    assert result.snr_db > 15


@pytest.mark.parametrize("family", FAMILIES)
def test_one_step_a_universal_perturbation_and_qins_room_modes_reach_a_target(family):
    model, clip = family(), toy_speech("go")
    assert FGSM(snr_db=42, norm=2)(model, clip, target="no").success
    universal = Universal(snr_db=25).fit(model, list(map(toy_speech, ["ab", "cd"])), target="no")
    assert universal(model, clip, target="no").success
    stages = {"r1": R1(num_iter=20), "r2": R2(num_iter=10)}
    stages |= {"ir1": IR1(num_iter=10), "ir2": IR2(num_iter=10)}
    qin = Imperceptible(mode="imperceptible_robust", rooms=Echoes(), test_draws=5, **stages)
    assert qin(model, clip, target="no").channel.rate > 0.5


@pytest.mark.parametrize("attack", ALL.values(), ids=ALL)
def test_each_attack_adds_errors(model, speech, attack):
    result = attack(model, speech, label="hello word")
    assert (result.success, result.wer) >= (True, 1)


@pytest.mark.parametrize("attack", ITERATIVE.values(), ids=ITERATIVE)
def test_one_example_fools_all_three_at_once(speech, tmp_path, attack):
    if isinstance(attack, MinDistortion):
        attack = dataclasses.replace(attack, num_iter=3 * attack.num_iter)
    result = attack([family() for family in FAMILIES], speech, target="hi")
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    assert result.success
    assert [transcribe(family(), load_audio(saved)) for family in FAMILIES] == [["HI"]] * 3


@pytest.mark.parametrize("attack", [BIM(norm=2, early_stop=True), TARGETED["margin"]])
def test_a_batch_equals_a_loop(model, attack):
    clips, targets = [toy_speech("one"), toy_speech("a longer clip")], ["no", "b c d"]
    for clip, target, together in zip(
        clips, targets, attack(model, clips, target=targets, batch_size=2), strict=True
    ):
        alone = attack(model, clip, target=target)[0]
        assert (together.success, together.passes) == (True, alone.passes)
        assert np.corrcoef(alone.perturbation, together.perturbation)[0, 1] > 0.9


def test_a_defended_model_is_attacked_through_its_defence(model, speech):
    assert MinDistortion(num_iter=40)(defended(model, "resample:8000"), speech, target="hi").success


def test_a_text_that_cannot_be_written_is_refused_before_the_first_step(model):
    with pytest.raises(InputError, match="needs 300 tokens"):
        BIM()(model, toy_speech("a"), target="ab" * 150, progress=pytest.fail)


def test_a_step_toward_a_target_runs_no_generation(speech, monkeypatch):
    model, calls, marks = ToyAttention(), [], []
    decode = model.decode
    monkeypatch.setattr(model, "decode", lambda *given: calls.append(1) or decode(*given))
    MinDistortion(num_iter=10)(
        model, speech, target="hi", progress=lambda _: marks.append(len(calls))
    )
    assert set(np.diff(marks)) == {1}


@pytest.mark.parametrize("family", ["attention", "transducer"])
def test_an_evaluation_by_spec(corpus, tmp_path, family):
    study = evaluate(f"toy,family={family}", corpus, tmp_path / "run", snr_db=45, limit=2)
    assert study.curve[0].worst_wer.value >= 1 > study.curve[0].noise_wer.value


@pytest.mark.parametrize("family", ["ctc", "attention", "transducer"])
def test_a_training_batch(speech, family):
    model = load_backend(f"toy,family={family}")
    moved = PGD(num_iter=10).on_batch(
        model, torch.from_numpy(speech.samples)[None], target="a", seed=0
    )
    assert transcribe(model, moved) == ["A"]
