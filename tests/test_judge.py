"""One decoder and one normaliser stand behind every verdict."""

import json
import re
from dataclasses import dataclass

import pytest

from asradv_core import (
    BIM,
    FGSM,
    PGD,
    BackendError,
    Kenansville,
    MinDistortion,
    Result,
    SettingError,
    Universal,
    WhiteNoise,
    attack_dataset,
    defended,
    evaluate,
    score,
    snr_db,
    transcribe,
)
from asradv_core.testing import ToyAttention, ToyBackend, ToyTransducer, check_backend, toy_speech

FAINT = WhiteNoise(snr_db=60)
every_family = pytest.mark.parametrize("family", [ToyBackend, ToyAttention, ToyTransducer])


def with_decoder(family, rewrite):
    class Own(family):
        def transcribe(self, waveforms, lengths):
            return list(map(rewrite, super().transcribe(waveforms, lengths)))

    return Own()


class OnlyTranscribes:
    name, sample_rate = "only", 16000

    def transcribe(self, waveforms, lengths):
        return ToyBackend().transcribe(waveforms, lengths)


@every_family
@pytest.mark.parametrize("attack", [FAINT, FGSM(snr_db=70, norm=2)])
def test_a_models_own_decoder_hears_the_clean_clip_too(family, speech, attack):
    model = with_decoder(family, lambda text: f"{text} PLEASE")
    for listener in (model, defended(model, "quantize:16")):
        result = attack(listener, speech)
        assert (result.clean_transcript, result.success) == ("HELLO WORLD PLEASE", False)
    assert [outcome for outcome in check_backend(model) if outcome.status == "failed"] == []


@every_family
def test_a_success_is_kept_only_once_the_models_own_decoder_confirms_it(family, speech):
    class Steady(family):
        def transcribe(self, waveforms, lengths):
            is_faint = snr_db(speech, waveforms[0]) > plain.snr_db - 6
            return ["HELLO WORLD"] if is_faint else super().transcribe(waveforms, lengths)

    model, attack = Steady(), MinDistortion(measure="snr", num_iter=40)
    plain = attack(family(), speech)
    assert transcribe(model, plain.audio) == ["HELLO WORLD"]
    assert attack(model, speech).success


@pytest.mark.parametrize("normalizer", ["plain", "whisper-english"])
@pytest.mark.parametrize(
    ("said", "text", "target"),
    [
        ("mister lee", "mister lee", "mr lee"),
        ("the colour", "the color", None),
        ("room ten", "Room 10 is free", None),
        ("um no", None, None),
    ],
)
def test_examples_lines_badges_and_tables_agree(toy, tmp_path, normalizer, said, text, target):
    data = [{"audio": toy_speech(said), "text": text}]
    settings = {"attacks": BIM(num_iter=3), "snr_db": [58, 53], "normalizer": normalizer}
    study = evaluate(toy, data, tmp_path, target=target, **settings)
    lines = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    page = (tmp_path / "report.html").read_text()
    cards = re.findall(r'src="./audio/(.*?)/', page), re.findall(r'"badge [^"]*">([^<]*)', page)
    badges = dict(zip(*cards, strict=True))
    cells = {cell.condition: cell for cell in study.cells}
    for example, line in zip(study.result(), lines, strict=True):
        cell = cells[example.condition]
        verdict = ["failed", "success"][int(cell.success.value)] if cell.success else "already met"
        assert example.verdict == badges[example.condition] == verdict
        assert (line["success"], line["already_met"]) == (example.success, example.already_met)
        assert line["wer"] == example.wer == cell.wer.value
    assert any(line["already_met"] for line in lines) == bool(target and normalizer != "plain")


def test_a_call_names_its_normaliser(toy, tmp_path):
    clip = toy_speech("mister lee")
    assert not FAINT(toy, clip, target="mr lee").already_met
    result = FAINT(toy, clip, target="mr lee", normalizer="whisper-english")
    assert Result.load(result.save(tmp_path)).already_met
    with pytest.raises(SettingError, match="normalizer"):
        FAINT(toy, clip, normalizer="other")
    with pytest.raises(SettingError, match="run's own normalizer"):
        score(tmp_path, "toy:b", normalizer="plain")


def test_the_methods_come_from_the_record(toy, speech, tmp_path):
    def methods(model, attack):
        folder = attack_dataset(model, speech, tmp_path / str(id(attack)), attack=attack).path
        return (folder / "tables/methods.txt").read_text()

    impostor = dataclass(frozen=True)(type("PGD", (PGD,), {}))
    ours, other = PGD(num_iter=1), impostor(num_iter=1)
    assert all(words in methods(toy, ours) for words in ("Madry", "greedy decoding"))
    text = methods(with_decoder(ToyBackend, str.lower), other)
    assert ("Madry" in text, "greedy" in text, "its own decoder" in text) == (False, False, True)


def test_attacks_with_no_gradient_take_any_transcriber(toy, speech, tmp_path):
    model, fitted = OnlyTranscribes(), Universal().fit(toy, toy_speech("other words"))
    for attack in (WhiteNoise(snr_db=10), Kenansville(snr_db=10), fitted):
        assert attack(model, speech, label="Hello, world 2").success
    study = evaluate(model, speech, tmp_path / "run", attacks=fitted, snr_db=20)
    assert {cell.attack for cell in study.cells} == {"noise", "kenansville", "universal"}
    with pytest.raises(BackendError, match="only transcribes"):
        FGSM()(model, speech)
