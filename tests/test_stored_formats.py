"""What earlier releases stored still opens whole. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from asradv_core import InputError, Result, RunError, Study, Universal, score, snr_db, transcribe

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
