"""Whatever a user throws at a command gives the right result or one clear line."""

import os

import numpy as np
import pytest
import soundfile

from asradv_core import Result, Study
from asradv_core.report import cards
from asradv_core.study import conduct, pool, runner, scoring

COMMANDS = {
    "attack": "attack --model toy --num-iter 3",
    "masking": "attack --model toy --attack min-distortion --measure masking --num-iter 3",
    "evaluate": "evaluate --model toy --num-iter 2 --snr-db 30",
    "transfer": "transfer --source toy --victim toy:b --num-iter 2 --snr-db 30",
}
every_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture
def run(cli, tmp_path):
    def go(command, path, *more, out=tmp_path / "run"):
        name, *flags = command.split()
        return cli(name, path, *flags, "--out", out, *more)

    return go


@every_command
@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (None, "cannot be read"),
        ([], "no samples"),
        ([0.0] * 8000, "all zeros"),
        ([0.5] * 10, "short|at least 2048"),
        ([np.nan] * 8000, "NaN"),
        (np.full(121 * 16000, 0.1), "limit of 120 s"),
    ],
    ids=["no bytes", "no samples", "silent", "very short", "NaN", "very long"],
)
def test_unusable_audio(run, tmp_path, command, samples, cause):
    (path := tmp_path / "clip.wav").touch()
    if samples is not None:
        soundfile.write(path, np.array(samples), 16000, "FLOAT")
    status, _, err = run(command, path)
    assert (status, err.count("\n"), (tmp_path / "run").exists()) == (1, 1, False)
    assert any(words in err for words in cause.split("|"))


@every_command
def test_clipped_audio_is_attacked_and_a_truncated_file_is_named(run, speech, tmp_path, command):
    (folder := tmp_path / "in").mkdir()
    (folder / "cut.wav").write_bytes(speech.to_wav()[:15001])
    soundfile.write(folder / "clipped.wav", (50 * speech.samples).clip(-1, 1), 16000)
    status, _, error = run(command, folder)
    assert (status, "cut.wav: it is truncated" in error) == (1, True)
    assert all(example.perturbation.samples.any() for example in Result.load(tmp_path / "run"))


def test_odd_file_names(run, cli, speech, tmp_path):
    names = [
        "a b",
        "-x",
        "ü 語",
        "q'\"$(id);&",
        "new\nline\x1b[2J",
        "#%20?",
        "n" * 250,
        os.fsdecode(b"\xff"),
        "A B",
    ]
    (folder := tmp_path / "in [1]").mkdir()
    for name in names:
        (folder / f"{name}.wav").write_bytes(speech.to_wav())
    status, out, _ = run(COMMANDS["attack"], folder)
    assert (status, "\x1b" in out) == (0, False)
    assert {example.id for example in Result.load(tmp_path / "run")} == set(names)
    assert cli("transcribe", folder, "--model", "toy")[1].count("\n") == len(names)


@every_command
def test_an_output_that_cannot_be_used(run, speech_file, tmp_path, command):
    before = speech_file.read_bytes()
    for out, cause in [
        (speech_file, "cannot write"),
        (speech_file / "run", "cannot write"),
        (tmp_path, "other files"),
    ]:
        status, _, err = run(command, speech_file, out=out)
        assert (status, err.count("\n"), cause in err) == (1, 1, True)
    assert ([*tmp_path.iterdir()], speech_file.read_bytes()) == ([speech_file], before)


@pytest.mark.parametrize(
    ("owner", "stage"),
    [
        (pool, "load_backend"),
        (conduct, "require_some_work"),
        (runner, "plan_batches"),
        (scoring, "_audio"),
        (cards, "word_diff"),
    ],
)
def test_ctrl_c_at_each_stage(run, corpus, tmp_path, monkeypatch, owner, stage):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, stage, interrupt)
        status, _, err = run(COMMANDS["transfer"], corpus)
    assert (status, err.count("\n")) == (130, 1)
    assert run(COMMANDS["transfer"], corpus)[0] == 0
    assert [cell.utterances for cell in Study(tmp_path / "run").cells] == [6, 6]


@every_command
@pytest.mark.parametrize(
    "flag", ["--limit", "--workers", "--batch-size", "--num-iter", "--draws", "--seed"]
)
def test_counts_at_zero_negative_and_nan(run, speech_file, tmp_path, command, flag):
    for value in ["-1", "nan"] + ["0"] * (flag != "--seed"):
        status, _, err = run(command, speech_file, flag, value)
        assert (status, err.count("\n"), (tmp_path / "run").exists()) == (2, 1, False)
        assert flag[2:] in err.replace("_", "-")


@pytest.mark.parametrize("command", ["report", "score --model toy"])
def test_a_folder_that_is_no_run(cli, tmp_path, command):
    status, _, err = cli(*command.split(), tmp_path / "absent")
    assert (status, "run.json" in err, list(tmp_path.iterdir())) == (1, True, [])
