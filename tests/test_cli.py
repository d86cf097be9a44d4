import json

import pytest
from helpers import stop_at

from asradv_core import Result
from asradv_core.cli.output import Bars


def test_transcribe_goes_on_after_a_bad_file(cli, speech_file):
    status, out, err = cli("transcribe", "missing.wav", speech_file, "--model", "toy")
    assert status == 1
    assert "HELLO WORLD" in out
    assert "missing.wav" in err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--target hi --num-iter 30 --measure snr", {"type": "MinDistortion", "measure": "snr"}),
        ("--snr-db 30", {"type": "MaxError", "snr_db": 30}),
        (
            "--attack pgd --norm 2 --no-random-start --bits none",
            {"random_start": False, "bits": None},
        ),
        ("--attack cw --db-bound -30 --num-iter 30 --label hello", {"db_bound": -30}),
        (
            "--attack imperceptible --stage1-num-iter 20 --stage2-num-iter 5",
            {"type": "Imperceptible"},
        ),
    ],
)
def test_attack_settings_are_flags(cli, speech_file, tmp_path, flags, expected):
    status, out, _ = cli(
        "attack", speech_file, "--model", "toy", "--out", tmp_path / "run", *flags.split()
    )
    assert status == 0
    assert "hello: success" in out
    (condition,) = json.loads((tmp_path / "run/run.json").read_text())["conditions"].values()
    assert expected.items() <= condition["settings"].items()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--target a --label b", 2, "label"),
        ("--num-iter 0", 2, "num_iter"),
        ("--num-iter many", 2, "whole number"),
        ("--measure snr", 2, "max-error has no --measure"),
        ("--attack fgsm --epsilon 2000", 2, "32768"),
        ("--attack fgsm --num-iter 3", 2, "--num-iter"),
        ("--attack nope", 2, "'fgsm' or 'bim'"),
        ("--device nope", 2, "device"),
        ("--target 101", 1, "'0', '1'"),
    ],
)
def test_a_refusal_is_one_line(cli, speech_file, tmp_path, flags, status, cause):
    seen = cli("attack", speech_file, "--model", "toy", "--out", tmp_path / "run", *flags.split())
    assert (seen[0], seen[2].count("\n")) == (status, 1)
    assert cause in seen[2]
    assert not (tmp_path / "run").exists()


def test_ctrl_c_saves_the_best_so_far(cli, speech_file, tmp_path, monkeypatch):
    monkeypatch.setattr(Bars, "step", staticmethod(stop_at(70)))
    status, _, _ = cli(
        "attack", speech_file, "--model", "toy", "--target", "hi", "--out", tmp_path / "run"
    )
    assert status == 130
    assert Result.load(tmp_path / "run").transcript == "HI"


def test_each_stages_flags_reach_that_stage_alone(cli, speech_file, tmp_path):
    flags = "--attack imperceptible --stage1-num-iter 7 --stage2-num-iter 4 --stage2-alpha 0.5"
    cli("attack", speech_file, "--model", "toy", "--out", tmp_path / "run", *flags.split())
    result = Result.load(tmp_path / "run")
    settings = result.manifest["conditions"][""]["settings"]
    assert result.passes == 11
    assert [settings[stage]["num_iter"] for stage in ("stage1", "stage2", "r1")] == [7, 4, 2000]
    assert [settings[stage]["alpha"] for stage in ("stage2", "ir1")] == [0.5, 0.01]
