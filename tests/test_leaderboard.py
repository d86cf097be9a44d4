"""The public table says what the scores say."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from asradv_core import benchmark
from asradv_core.study import protocol

board = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks/leaderboard.py"))


def test_an_entry_gives_its_row_and_its_text_stays_text(toy, toy_librispeech, tmp_path):
    score = benchmark(toy, toy_librispeech, tmp_path / "run").score
    hostile = score | {"model": "a|b <img>\n# [c](d)", "flags": ["<b>"], "unreliable": True}
    scores = {"toy": score, "other": hostile}
    text = board.page(scores)
    (row,) = (line for line in text.splitlines() if line.startswith("| [toy]"))
    assert f"| {score['target_snr_db']:.1f} dB (" in row
    assert r"[a\|b \<img\> # \[c\](d)](../results/other/score.json) (unreliable)" in text
    assert "<b>" not in text
    board.plot(scores, tmp_path / "plot.svg")
    assert board.stamp(scores) in (tmp_path / "plot.svg").read_text()


def test_the_page_and_its_plot_are_those_of_the_stored_scores():
    scores = board.entries()
    assert scores
    assert board.PAGE.read_text() == board.page(scores)
    assert board.stamp(scores) in board.PLOT.read_text()
    assert board.headlines(scores) in board.README.read_text()


@pytest.mark.parametrize("name", board.entries())
def test_a_stored_score_follows_from_its_clips(name):
    score = board.entries()[name]
    clips = pd.DataFrame(score["by_clip"]).T
    assert list(clips.index) == [row["id"] for row in protocol.listed(score["size"])]
    rates = clips[["clean_errors", "lost"]].sum() / clips["words"].sum()
    medians = clips[["breaking_snr_db", "target_snr_db"]].median()
    stated = [score[key] for key in ("clean_wer", "words_lost", *medians.index)]
    assert stated == pytest.approx([*rates, *medians], abs=1e-4)
