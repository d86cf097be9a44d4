"""What earlier releases stored still opens whole. The fixtures are never regenerated."""

import itertools
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import Killed, kill_at, made_by

from asradv_core import (
    InputError,
    MaxError,
    Noise,
    Result,
    RunError,
    Study,
    Universal,
    score,
    snr_db,
    transcribe,
    transfer,
)
from asradv_core.runs.folder import RunFolder
from asradv_core.testing import toy_speech

FIXTURES = Path(__file__).parent / "fixtures/format-1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FIXTURES / "run", tmp_path / "run")


def test_a_run_folder_of_format_1(toy, run):
    examples = Result.load(run)
    assert [(e.id, e.reference, e.target, e.success) for e in examples] == [
        ("one", "cat", "HI", True),
        ("two", "dog", "HI", True),
    ]
    for example in examples:
        assert transcribe(toy, example.audio) == [example.transcript]
        assert snr_db(example.clean, example.audio) == pytest.approx(example.snr_db)
        assert example.channel.draws == 5
    study = Study(run)
    assert [failure.id for failure in study.failures] == ["absent"]
    assert [(c.model, c.wer.value, c.success.value) for c in study.cells] == [
        ("toy", 1, 1),
        ("toy:victim", 1, 1),
    ]
    assert len(score(run, "toy:later").cells) == 3
    assert (run / "report.html").read_text().count("<article>") == 2


def original_command(run, second="dog"):
    rows = [
        {"id": "one", "audio": Result.load(FIXTURES / "run")[0].clean, "text": "cat"},
        {"id": "two", "audio": Result.load(FIXTURES / "run")[1].clean, "text": second},
        {"id": "absent", "audio": toy_speech("fox"), "text": "fox"},
    ]
    attack = MaxError(channel=Noise(45), test_draws=5)
    return made_by(transfer, "toy", "toy:victim", rows, run, attacks=attack, snr_db=30, target="hi")


@pytest.mark.parametrize(("second", "new"), [("dog", ["absent"]), ("frog", ["absent", "two"])])
def test_a_run_of_format_1_is_resumed_by_its_command(run, second, new):
    study, made = original_command(run, second)
    assert sorted(example.id for example in made) == new
    assert (study.manifest["format_version"], study.cells[1].utterances) == (2, 3)
    assert study.result()[0].audio.to_wav() == Result.load(FIXTURES / "run")[0].audio.to_wav()
    assert original_command(run, second)[1] == []


def test_a_crash_at_any_point_of_the_migration_loses_nothing(tmp_path):
    def stored(run):
        return {path.name: path.read_bytes() for path in run.glob("*.json*")}

    before, whole = Study(FIXTURES / "run"), shutil.copytree(FIXTURES / "run", tmp_path / "whole")
    with RunFolder(whole).locked():
        assert RunFolder(whole).manifest()["format_version"] == 2
    for changes in itertools.count():
        run = shutil.copytree(FIXTURES / "run", tmp_path / str(changes))
        is_done = False
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            kill_at(patch, changes)
            with RunFolder(run).locked():
                is_done = True
        if is_done:
            break
        assert (Study(run).cells, Study(run).left_out) == (before.cells, 1)
        with RunFolder(run).locked():
            assert stored(run) == stored(whole)
    assert changes > 5


def test_a_run_folder_of_format_2(toy, tmp_path):
    run = shutil.copytree(FIXTURES.with_name("format-2") / "run", tmp_path / "run")
    examples = Result.load(run)
    assert [(e.id, e.reference, e.target, e.success) for e in examples] == [
        ("one", "cat", "HI", True),
        ("two", "dog", "HI", True),
    ]
    assert transcribe(toy, [example.audio for example in examples]) == ["HI", "HI"]
    assert [failure.id for failure in Study(run).failures] == ["absent"]
    assert [cell.wer.value for cell in score(run, "toy:later").cells] == [1, 1, 1]
    assert [example.id for example in original_command(run)[1]] == ["absent"]


def test_a_universal_perturbation_of_format_1(toy, speech):
    result = Universal.load(FIXTURES / "universal.npz")(toy, speech)
    assert result.snr_db == pytest.approx(40, abs=0.2)
    assert result.wer > 1


def test_a_later_format_is_refused(run, tmp_path, monkeypatch):
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(RunError, match="upgrade asradv"):
        Study(run)
    monkeypatch.setattr("asradv_core.attacks.universal.FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade asradv"):
        Universal.load(FIXTURES / "universal.npz")


def test_examples_of_the_former_max_error_are_flagged(toy, speech, tmp_path):
    results = MaxError()(toy, speech).save(tmp_path) / "results.jsonl"
    assert not Study(tmp_path).flags
    line = json.loads(results.read_text())
    results.write_text(json.dumps({k: v for k, v in line.items() if k != "segmental_snr_db"}))
    assert "raised the WER" in Study(tmp_path).flags[0]
