"""The standard benchmark: its protocol, its score and its command."""

import dataclasses
import hashlib
import json

import numpy as np
import pytest
import torch
from helpers import Wrapped

from asradv_core import (
    InputError,
    MaxError,
    MinDistortion,
    SettingError,
    benchmark,
    evaluate,
    load_dataset,
    smoothed,
    wer,
)
from asradv_core.runs.rates import median_interval
from asradv_core.settings import describe
from asradv_core.study import protocol

FIGURES = ("clean_wer", "breaking_snr_db", "target_snr_db", "words_lost")


def test_the_protocol_of_this_version_has_not_changed():
    attacks = [(type(one).__name__, describe(one)) for one in protocol.attacks()]
    given = [(name, {k: v for k, v in sorted(one.items()) if v}) for name, one in attacks]
    content = repr((protocol.listed("full"), given, protocol.NORMALIZER))
    assert (protocol.VERSION, hashlib.sha256(content.encode()).hexdigest()[:8]) == (2, "f95e9ac1")


def test_its_clips_are_those_that_the_manual_describes(data):
    quick, full = (protocol.clips(data / "librispeech", size) for size in protocol.SIZES)
    assert len(quick) == len({one.speaker for one in quick}) == 16
    assert all(2 <= one.load().seconds <= 4 for one in quick)
    assert len(full) == 200
    assert full[:16] == quick
    assert 17 < max(one.load().seconds for one in full) <= 20
    assert all(wer(one.target, one.text, protocol.NORMALIZER) > 0.5 for one in full)


def test_the_score_follows_from_the_examples(toy, toy_librispeech, tmp_path):
    done = benchmark(toy, toy_librispeech, tmp_path / "run")
    score = json.loads((tmp_path / "run/score.json").read_text())
    assert score == done.score
    assert (score["model"], score["clean_wer"], score["clips"]) == ("toy", 0, 3)
    for name in FIGURES:
        assert score["intervals"][name][0] <= score[name] <= score["intervals"][name][1]
    made = done.table().query("kind == 'adversarial'")
    aimed = made[made["condition"] == "min-distortion-targeted"]
    assert aimed["success"].all()
    assert score["target_snr_db"] == pytest.approx(aimed["snr_db"].median(), abs=0.01)
    broken = made[made["condition"] == "min-distortion"]
    assert (2 * broken["lost"] >= broken["words"]).all()
    assert broken["snr_db"].median() - 0.01 <= score["breaking_snr_db"] < 100
    # The searches may be quieter over the whole clip, but keep no limit in each frame.
    local = made[made["budget_db"] == 35].groupby("id")[["lost", "words"]].max().sum()
    assert score["words_lost"] == pytest.approx(local["lost"] / local["words"], abs=1e-4)


def test_failed_searches_count_and_the_entry_is_unreliable(toy_librispeech, tmp_path):
    masked = Wrapped(before=lambda x: x.detach() + 0 * x)
    score = benchmark(masked, toy_librispeech, tmp_path / "run").score
    assert (score["target_snr_db"], score["failed_searches"]["target_snr_db"]) == (0, 3)
    # Noise alone breaks the toy, and that counts.
    assert score["breaking_snr_db"] == pytest.approx(protocol.BUDGET_DB, abs=1)
    assert score["unreliable"]
    assert any("Zero gradients" in flag for flag in score["flags"])


def test_a_clip_that_cannot_be_processed_is_not_left_out(toy, toy_librispeech, tmp_path):
    longest = max(len(one.load()) for one in load_dataset(toy_librispeech))

    def refusing(waveforms):
        if torch.is_grad_enabled() and waveforms.requires_grad and waveforms.shape[1] == longest:
            raise RuntimeError("too long")
        return waveforms

    score = benchmark(Wrapped(before=refusing), toy_librispeech, tmp_path / "run").score
    assert sorted(one["target_snr_db"] > 0 for one in score["by_clip"].values()) == [0, 1, 1]
    assert score["unreliable"]


def test_the_command_resumes_and_a_score_never_outlives_its_run(cli, toy_librispeech, tmp_path):
    command = "benchmark", toy_librispeech, "--model", "toy", "--out", tmp_path / "run"
    status, out, _ = cli(*command)
    assert status == 0
    assert "median SNR of an exact target" in out
    before = [(tmp_path / "run" / name).read_bytes() for name in ("score.json", "results.jsonl")]
    assert cli(*command)[0] == 0
    assert [(tmp_path / "run" / n).read_bytes() for n in ("score.json", "results.jsonl")] == before
    evaluate("toy", toy_librispeech, tmp_path / "run", snr_db=30)
    assert not (tmp_path / "run/score.json").exists()


def test_a_folder_of_another_version_is_made_again(toy, toy_librispeech, tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "attacks", lambda: [MaxError(num_iter=2, local=True)])
    benchmark(toy, toy_librispeech, tmp_path / "run")
    monkeypatch.setattr(protocol, "SEED", protocol.SEED + 1)
    done = benchmark(toy, toy_librispeech, tmp_path / "run")
    assert len((tmp_path / "run/earlier.jsonl").read_text().splitlines()) == len(done.result())


def test_a_defended_model_also_meets_the_examples_of_the_bare_one(
    toy, toy_librispeech, tmp_path, monkeypatch
):
    brief = [dataclasses.replace(one, num_iter=12) for one in protocol.attacks()]
    monkeypatch.setattr(protocol, "attacks", lambda: brief)
    done = benchmark(smoothed(toy, 60, votes=3), toy_librispeech, tmp_path / "run")
    assert [one["role"] for one in done.conditions.values()].count("bare") == 3
    assert "vote" in done.score["decoder"]


def test_other_clips_are_refused_with_where_to_get_the_right_ones(toy, toy_librispeech, tmp_path):
    first, second, *_ = sorted(toy_librispeech.glob("*.wav"))
    first.write_bytes(second.read_bytes())
    with pytest.raises(InputError, match=f"{first.stem} does not hold the published.*openslr"):
        benchmark(toy, toy_librispeech, tmp_path / "run")
    first.unlink()
    for folder in (toy_librispeech, tmp_path / "nowhere"):
        with pytest.raises(InputError, match="openslr.org/12"):
            benchmark(toy, folder, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("given", [{"seed": 1}, {"limit": 2}, {"size": "huge"}], ids=str)
def test_nothing_can_be_tuned(toy, toy_librispeech, tmp_path, given):
    with pytest.raises(SettingError, match=next(iter(given))):
        benchmark(toy, toy_librispeech, tmp_path / "run", **given)


def test_an_evaluation_with_targets_keeps_a_breaking_search_untargeted(toy, corpus, tmp_path):
    attacks = [MinDistortion(words_lost=0.5, num_iter=4), MinDistortion(num_iter=4)]
    study = evaluate(toy, corpus, tmp_path / "run", attacks=attacks, target="hi", limit=1)
    aims = [one["targeted"] for one in study.conditions.values() if one["role"] == "attack"]
    assert aims == [False, True]


def test_the_interval_of_a_median_holds_it_95_times_in_100():
    assert median_interval(np.arange(1.0, 17)) == (8.5, 4, 13)
    samples = np.random.default_rng(0).exponential(size=(1000, 16))
    held = [low <= np.log(2) <= high for _, low, high in map(median_interval, samples)]
    assert 0.95 <= np.mean(held) < 0.995
