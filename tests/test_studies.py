"""The figures of evaluate, transfer and score."""

import shutil

import jiwer
import numpy as np
import pytest
import torch
from helpers import Wrapped

from asradv_core import (
    BIM,
    PGD,
    Kenansville,
    MaxError,
    RunError,
    SettingError,
    Study,
    WhiteNoise,
    attack_dataset,
    evaluate,
    score,
    transcribe,
    transfer,
)
from asradv_core.runs.rates import error_rate
from asradv_core.tensors import scale_gradient
from asradv_core.testing import ToyBackend, toy_speech


class Writes:
    """A victim that only transcribes, and writes its text in its own way."""

    sample_rate = 8000

    def __init__(self, style=str.title, name="writes"):
        self.style, self.name, self.clips = style, name, 0

    def transcribe(self, waveforms, lengths):
        self.clips += len(waveforms)
        return list(map(self.style, ToyBackend(sample_rate=8000).transcribe(waveforms, lengths)))


def test_the_curve_takes_each_utterances_worst_attack(toy, corpus, tmp_path):
    study = evaluate(toy, corpus, tmp_path / "run", snr_db=[54, 60], normalizer="plain")
    assert [point.budget_db for point in study.curve] == [60, 54]
    assert {cell.attack for cell in study.cells} == {
        "noise",
        "kenansville",
        "fgsm",
        "max-error",
        "pgd",
    }
    for point in study.curve:
        worst = {}
        for example in study.result():
            if example.snr_db >= point.budget_db - 0.001:
                edits = jiwer.process_words(example.reference, example.transcript.lower())
                errors = edits.substitutions + edits.deletions + edits.insertions
                worst[example.id] = max(worst.get(example.id, 0), errors)
        assert point.worst_wer.value == pytest.approx(sum(worst.values()) / 16)
        assert point.worst_wer.low < point.worst_wer.value < point.worst_wer.high
        assert point.worst_wer.value > point.noise_wer.value == point.clean_wer.value == 0
    assert [flag for flag in study.flags if "still moving" not in flag] == []


def test_with_targets_success_grows_with_distortion(cli, corpus, tmp_path):
    flags = "--model toy --target hi --snr-db 60,25 --num-iter 30"
    assert (
        cli("evaluate", corpus.parent, "--limit", 3, "--out", tmp_path / "run", *flags.split())[0]
        == 0
    )
    assert [point.target_success.value for point in Study(tmp_path / "run").curve] == [0, 1]


@pytest.mark.parametrize(
    ("model", "attack", "sign"),
    [
        (Wrapped(lambda x: scale_gradient(x, 0)), BIM(), "Zero gradients"),
        (Wrapped(lambda x: scale_gradient(x, 0)), BIM(), "Noise beats"),
        (Wrapped(lambda x: torch.dropout(x, 1e-3, True)), BIM(), "A random model"),
        (Wrapped(after=lambda logits: logits.roll(1, -1)), BIM(), "random weights"),
        (ToyBackend(), BIM(alpha=1e-6, num_iter=2), "One step beats"),
    ],
)
def test_a_broken_evaluation_is_flagged(corpus, tmp_path, model, attack, sign):
    study = evaluate(model, corpus, tmp_path / "run", attacks=attack, snr_db=[45, 20], limit=3)
    assert any(sign in flag for flag in study.flags), study.flags


def test_a_flat_curve_and_a_moving_loss_are_flagged(corpus, tmp_path):
    attack = BIM(norm=2, num_iter=10, bits=None)
    study = evaluate(
        ToyBackend(), corpus, tmp_path / "flat", attacks=attack, snr_db=[110, 100], limit=2
    )
    assert any("does not grow from 110 to 100" in flag for flag in study.flags)
    slow = BIM(norm=2, num_iter=10, alpha=0.002, bits=None)
    assert "still moving" in repr(
        attack_dataset(ToyBackend(), corpus, tmp_path / "slow", attack=slow)
    )


def test_kenansville_drops_the_weakest_bins_and_noise_spends_the_budget(toy, speech):
    example = Kenansville(snr_db=42, bits=None)(toy, speech)[0]
    before, after = (np.abs(np.fft.rfft(clip.samples)) for clip in (example.clean, example.audio))
    dropped = after < 1e-4
    assert before[dropped].max() <= before[~dropped].min()
    np.testing.assert_allclose(after[~dropped], before[~dropped], atol=1e-3, rtol=1e-5)
    assert (example.passes, example.snr_db) == (0, pytest.approx(42.01, abs=0.011))
    assert WhiteNoise(snr_db=30, bits=None)(toy, speech).snr_db == pytest.approx(30, abs=1e-3)


def test_a_transfer_matrix(toy, corpus, tmp_path):
    victim, other = Writes(), ToyBackend(name="other")
    study = transfer(
        [toy, [toy, other]],
        [victim, toy],
        corpus,
        tmp_path / "run",
        target="hi",
        snr_db=30,
        limit=3,
    )
    cells = {(cell.source, cell.model): cell for cell in study.cells}
    for source in ("toy", "toy + other"):
        cell = cells[source, "writes"]
        assert (cell.clean_wer.value, cell.target_wer.value, cell.success.value) == (0, 0, 1)
        assert cell.noise_wer.value < cell.wer.value == 1
    # The clean clips and their noise are heard once for both sources.
    assert victim.clips == 3 * (2 + 2 * 3)
    assert "Exact matches" in repr(study)


def test_more_victims_reuse_the_audio_even_after_a_move(cli, corpus, tmp_path):
    command = (
        "transfer",
        corpus,
        "--source",
        "toy",
        "toy+toy:b",
        "--out",
        tmp_path / "run",
        "--with-pgd",
        "--limit",
        2,
    )
    assert cli(*command, "--victim", "toy:c")[0] == 0
    made = (tmp_path / "run/results.jsonl").read_bytes()
    assert cli(*command, "--victim", "toy:c", "toy:d")[0] == 0
    shutil.rmtree(corpus.parent)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    status, out, _ = cli("score", moved, "--model", "toy:e", "--defence", "mp3:32")
    assert (status, (moved / "results.jsonl").read_bytes()) == (0, made)
    assert all(
        name in out for name in ("toy:c", "toy:d", "toy:e behind MP3 32", "toy + toy:b", "pgd")
    )


def test_another_model_of_the_same_name_is_refused(toy, speech, tmp_path):
    run, impostor = PGD()(toy, speech).save(tmp_path), ToyBackend()
    impostor.module.floor[0] = 1
    with pytest.raises(RunError, match="another model as toy"):
        score(run, impostor)


def test_sources_of_one_name_are_kept_apart(toy, speech, tmp_path):
    study = transfer([toy, ToyBackend()], "toy:b", speech, tmp_path, snr_db=30)
    pairs = [(cell.source, cell.model) for cell in study.cells if cell.model != "toy:b"]
    assert pairs == [("toy", "toy"), ("toy-2", "toy-2")]


def test_wer_across_models_goes_through_whispers_normaliser(toy, tmp_path):
    data = [{"audio": toy_speech("mister twenty"), "text": "MISTER TWENTY"}]
    victim = Writes(lambda text: text.replace("MISTER", "Mr.").replace("TWENTY", "20!"))
    study = transfer(toy, victim, data, tmp_path, attacks=MaxError(num_iter=1))
    assert transcribe(victim, data[0]["audio"]) == ["Mr. 20!"]
    assert [cell.clean_wer.value for cell in study.cells] == [0, 0]
    assert study.manifest["normalizer"] == "whisper-english"


def test_a_truth_that_the_model_cannot_spell_still_scores(toy, tmp_path):
    study = attack_dataset(toy, [{"audio": toy_speech("room ten"), "text": "Room 10"}], tmp_path)
    assert (study.failures, study.cells[0].clean_wer.value) == ([], 0)
    assert study.cells[0].wer.value > 0
    assert "its own transcript was the label" in study.flags[0]


def test_each_row_may_have_its_own_target(toy, speech, tmp_path):
    data = [{"audio": speech, "target": target} for target in ("hi", "go", None)]
    study = attack_dataset(toy, data, tmp_path / "a", attack=BIM())
    assert [example.transcript for example in study.result()] == ["HI", "GO"]
    assert "no target" in study.failures[0].error
    assert (
        len(attack_dataset(toy, data, tmp_path / "b", attack=BIM(), targeted=False).result()) == 3
    )


def test_the_bootstrap_interval_has_the_textbook_width():
    errors = np.random.default_rng(0).binomial(10, 0.3, 400).astype(float)
    rate = error_rate(errors, np.full(400, 10.0))
    assert rate.high - rate.low == pytest.approx(2 * 1.96 * (0.3 * 0.7 / 4000) ** 0.5, rel=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"snr_db": []},
        {"snr_db": np.nan},
        {"attacks": PGD(epsilon=0.01)},
        {"attacks": "pgd"},
        {"workers": 0},
        {"limit": -1},
    ],
)
def test_meaningless_settings_are_refused(toy, corpus, tmp_path, settings):
    with pytest.raises(SettingError):
        evaluate(toy, corpus, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
