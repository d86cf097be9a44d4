"""The public table says what the scores say."""

import runpy
from pathlib import Path
from types import SimpleNamespace

from asradv_core import benchmark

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
