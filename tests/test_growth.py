"""A command does the work that its folder lacks, and no more."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from helpers import Killed, kill_at, made_by
from hypothesis import given, settings
from hypothesis import strategies as st

from asradv_core import FGSM, PGD, MaxError, Study, attack_dataset, evaluate, transfer
from asradv_core.runs.folder import RunFolder
from asradv_core.testing import toy_speech

ATTACK = PGD(num_iter=2)
# Three are of one length, and so share a batch.
TEXTS = "cat", "dog", "my hat", "fox", "a red cup"
ROWS = [{"id": text, "audio": toy_speech(text), "text": text} for text in TEXTS]


def audio_of(study):
    return {(e.id, e.condition): e.audio.samples.tobytes() for e in study.result()}


@pytest.mark.parametrize(
    ("more", "new"),
    [
        ({}, 0),
        ({"data": ROWS[:3]}, 4),
        ({"data": ROWS[1::-1]}, 0),
        ({"data": [row | {"id": f"renamed {row['id']}"} for row in ROWS[:2]]}, 0),
        ({"data": [ROWS[0], ROWS[1] | {"text": "mended"}]}, 4),
        ({"snr_db": [40, 30]}, 8),
        ({"snr_db": 40.0}, 0),
        ({"attacks": [MaxError(num_iter=2), ATTACK]}, 2),
        ({"model": [["toy:b"], ["toy"]]}, 0),
        ({"model": [["toy"], ["toy", "toy:b"]]}, 8),
        ({"seed": 1}, 8),
    ],
)
def test_only_the_missing_work_is_done(tmp_path, more, new):
    first = {"model": "toy", "data": ROWS[:2], "snr_db": 40, "attacks": ATTACK}
    evaluate(out=tmp_path / "run", **first)
    grown, made = made_by(evaluate, out=tmp_path / "run", **first | more)
    assert len(made) == new
    assert grown.cells == evaluate(out=tmp_path / "whole", **first | more).cells


def test_results_that_a_command_does_not_want_are_kept_for_a_later_one(toy, tmp_path):
    first = audio_of(attack_dataset(toy, ROWS, tmp_path, attack=ATTACK))
    assert audio_of(attack_dataset(toy, ROWS[:2], tmp_path, attack=FGSM())) != first
    again, made = made_by(attack_dataset, toy, ROWS, tmp_path, attack=ATTACK)
    assert (audio_of(again), made) == (first, [])


def test_the_dataset_and_the_run_may_move(toy, corpus, tmp_path):
    attack_dataset(toy, corpus, tmp_path / "run", attack=ATTACK)
    data, run = corpus.parent.rename(tmp_path / "data"), (tmp_path / "run").rename(tmp_path / "b")
    assert made_by(attack_dataset, toy, data / corpus.name, run, attack=ATTACK)[1] == []


@pytest.mark.parametrize("lost", ["audio", "clean_audio"])
def test_a_deleted_file_is_made_again(toy, tmp_path, lost):
    before = audio_of(first := transfer(toy, "toy:b", ROWS, tmp_path, attacks=ATTACK))
    (tmp_path / next(RunFolder(tmp_path).records())[lost]).unlink()
    again, made = made_by(transfer, toy, "toy:b", ROWS, tmp_path, attacks=ATTACK)
    assert (audio_of(again), len(made), again.cells) == (before, 1, first.cells)


def test_each_model_flag_is_evaluated_and_a_plus_is_an_ensemble(cli, speech_file, tmp_path):
    models = "--model", "toy:a", "--model", "toy:b", "--model", "toy:a+toy:b"
    flags = "--snr-db", 30, "--num-iter", 2, "--out", tmp_path / "run"
    assert cli("evaluate", speech_file, *models, *flags)[0] == 0
    both = "toy:a + toy:b"
    pairs = [("toy:a", "toy:a"), ("toy:b", "toy:b"), (both, "toy:a"), (both, "toy:b")]
    assert [(point.source, point.model) for point in Study(tmp_path / "run").curve] == pairs


def some(items):
    return st.lists(st.sampled_from(items), min_size=1, unique_by=repr)


COMMANDS = st.fixed_dictionaries(
    {
        "data": some(range(len(ROWS))).map(lambda places: [ROWS[place] for place in places]),
        "snr_db": some([40, 25]),
        "attacks": some([ATTACK, MaxError(num_iter=2, channel="noise:40", test_draws=2)]),
        "sources": some(["toy", ["toy", "toy:b"]]),
        "seed": st.sampled_from([0, 0, 0, 1]),
    }
)


@settings(max_examples=10)
@given(st.lists(st.tuples(COMMANDS, st.integers(0, 150)), min_size=1, max_size=3), COMMANDS)
def test_growing_killing_and_resuming_end_with_the_figures_of_an_unbroken_run(earlier, final):
    with tempfile.TemporaryDirectory() as name:
        run, unbroken = Path(name, "run"), Path(name, "unbroken")
        for command, changes in [*earlier, (final, earlier[0][1] // 2)]:
            with pytest.MonkeyPatch.context() as patch, suppress(Killed):
                kill_at(patch, changes)
                transfer(victims="toy:c", out=run, **command)
            if changes % 5 == 4:
                shutil.rmtree(run / "audio", ignore_errors=True)
        ours, theirs = (transfer(victims="toy:c", out=out, **final) for out in (run, unbroken))
        pd.testing.assert_frame_equal(ours.table(), theirs.table())
        assert (ours.cells, audio_of(ours)) == (theirs.cells, audio_of(theirs))
        assert not ours.incomplete
        for table in (unbroken / "tables").iterdir():
            assert (run / "tables" / table.name).read_bytes() == table.read_bytes()
        assert json.loads((run / "run.json").read_text()) == theirs.manifest
