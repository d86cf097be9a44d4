"""With no option set, errors are counted rightly in any language."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asradv_core import (
    BIM,
    CharacterVocabulary,
    MaxError,
    ModuleBackend,
    Study,
    SubwordVocabulary,
    WhiteNoise,
    attack_dataset,
    cer,
    score,
    wer,
)
from asradv_core.testing import ToyBackend, toy_speech
from asradv_core.toolkit import decode_text

TONES = "ABCDEFGHIJKLMNOPQRSTUVWXYZ'"


def speaker_of(tokens, separator=" "):
    """The toy model with those tokens on its tones, and a function that speaks a row of them."""
    labels = ["_", separator, *tokens, *(f"<{n}>" for n in range(27 - len(tokens)))]
    vocabulary = CharacterVocabulary(labels, 0)
    model = ModuleBackend(ToyBackend().module, vocabulary, 16000, batched=True, name="toy")
    tones = dict(zip(tokens, TONES, strict=False)) | {" ": " "}
    return model, lambda said: toy_speech("".join(tones[token] for token in said))


def study_of(truth, said, out, **named):
    model, speak = speaker_of(sorted(set(said) - {" "}))
    data = [{"audio": speak(said), "text": truth}]
    return attack_dataset(model, data, out, attack=WhiteNoise(snr_db=60), **named)


@pytest.mark.parametrize(
    ("truth", "said", "rate"),
    [
        ("काला दिन मेला", "केले दान माली", 1),
        ("மாலை வேளை", "மலை வேளை", 1 / 2),
        ("schön würde", "schon wurde", 1),
        ("wir treffen uns um acht", "wir treffen uns acht", 1 / 5),
        ("ele tem um carro", "ele tem carro", 1 / 4),
        ("má mà mã", "ma mà mã", 1 / 3),
        ("今天早上，火车来晚了。", "今天 早上火车来完了", 1 / 9),
        ("我用iPhone打电话", "我用 iphone 打电画", 1 / 6),
        ("กินข้าว", "กันข้าว", 1 / 7),
        ("IŞIK ILIK İYİ", "ışık ılık iyi", 0),
        ("sık sık", "sik sık", 1 / 2),
        ("Mr. Lee has 20 grey cats", "mister lee um has twenty gray cats", 0),
        ("The café is open", "the cafe is open", 0),
    ],
)
def test_the_default_normaliser(tmp_path, truth, said, rate):
    study = study_of(truth, said, tmp_path)
    assert study.cells[0].clean_wer.value == study.result().wer == pytest.approx(rate)
    is_english = truth.startswith(("Mr", "The"))
    assert (study.manifest["normalizer"] == "whisper-english") == is_english
    assert ("English" in (tmp_path / "tables/methods.txt").read_text()) == is_english
    assert ("counted by character" in repr(study)) == (truth[0] in "今我ก")


@pytest.mark.parametrize("normalizer", ["plain", "whisper-basic", "whisper-english", "verbatim"])
def test_no_normaliser_hides_a_vowel_sign_an_accent_or_an_unknown_token(normalizer):
    assert wer("काला दिन", "केले दिन", normalizer) == wer("schön gut", "schon gut", normalizer) == 0.5
    for unknown in ("[UNK]", "<unk>"):
        assert wer("go home", f"go ho{unknown}me", normalizer) == 0.5
        assert normalizer == "verbatim" or cer("home", f"h{unknown}me", normalizer) == 0.25


def test_with_no_transcripts_the_language_is_that_of_the_models_own(tmp_path):
    model, speak = speaker_of("acehmrtuw")
    for name, said in {
        "plain": "er waechte um acht",
        "whisper-english": "what are the water",
    }.items():
        study = attack_dataset(model, speak(said), tmp_path / name, attack=WhiteNoise())
        assert study.manifest["normalizer"] == name


def test_a_run_stored_earlier_keeps_its_normaliser(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "fixtures/format-1/run", tmp_path / "run")
    results = (run / "results.jsonl").read_text()
    (run / "results.jsonl").write_text(results.replace('"cat"', json.dumps("çât")))
    for study in (Study(run), score(run, "toy:later")):
        assert study.cells[0].clean_wer.value == 0
        assert "keeps the normaliser" in study.flags[0]


def test_an_attack_on_a_script_without_spaces_counts_characters():
    model, speak = speaker_of("今天早上火车来晚了", separator="<none>")
    example = BIM()(model, speak("今天早上"), target="火车，来了。")[0]
    assert (example.success, example.transcript) == (True, "火车来了")
    assert MaxError()(model, speak("今天早上")).words_lost == 1


@pytest.mark.parametrize(
    ("phonemes", "normalizer"),
    [(["aa", "uh", "k", "t"], "plain"), (["i.5", "S", "s", "tS"], "verbatim")],
)
def test_phonemes_stay_apart(tmp_path, phonemes, normalizer):
    model, speak = speaker_of(phonemes, separator="<none>")
    a, b, c, d = phonemes
    data = [{"audio": speak([a, b, c]), "text": f"{a} {c} {c}"}]
    study = attack_dataset(model, data, tmp_path, attack=BIM(), target=f"{d} {b}")
    assert (study.manifest["normalizer"], study.cells[0].clean_wer.value) == (normalizer, 1 / 3)
    assert (study.result().success, study.result().transcript) == (True, f"{d} {b}")


@pytest.mark.parametrize("is_subword", [False, True])
@pytest.mark.parametrize(
    ("letters", "text", "spelt"),
    [
        ("AERSTß", "Straße", "STRAßE"),
        ("IİKLY", "iyi ılık", "İYİ ILIK"),
        ("iıklyş", "İYİ IŞIK", "iyi ışık"),
        ("its\u2019", "It's", "it\u2019s"),
        ("\u09df\u09a8", "\u09a8\u09af\u09bc", "\u09a8\u09df"),
        ("cafe\u0301", "café", "cafe\u0301"),
        ("ABcdÉ", "abc dé", "ABc dÉ"),
        ("ΟΔΣ", "οδος", "ΟΔΟΣ"),
    ],
)
def test_what_a_model_can_spell_is_spelt(letters, text, spelt, is_subword):
    labels = ["<unk>", " ", *letters]
    vocabulary = CharacterVocabulary(labels, len(labels))
    if is_subword:
        vocabulary = SubwordVocabulary(
            labels,
            len(labels),
            lambda text: [labels.index(c) if c in labels else 0 for c in text],
            lambda ids: "".join(labels[i] for i in ids),
        )
    assert vocabulary.decode(vocabulary.spell(text)) == spelt


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")))
def test_utf_8_is_always_read_as_utf_8(text):
    assert decode_text(text.encode(), Path("m.csv")) == text


def test_the_output_of_whispers_normaliser_is_the_tested_one():
    said = "Mr. O\u2019Neil won't pay $20.50 (sadly) for, um, twenty-one colours"
    plain = "mister o neil will not pay $20.50 for 21 colors"
    assert cer(said, plain, "whisper-english") == 0 < cer(said, plain, "whisper-basic")
