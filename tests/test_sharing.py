"""A run folder is safe to send, and safe to receive."""

import getpass
import json
import shutil
from contextlib import suppress
from functools import partial

import pytest
import torch

from asradv_core import (
    FGSM,
    AsradvError,
    Function,
    Result,
    RunError,
    attack_dataset,
    defended,
    score,
    transcribe,
    transfer,
    write_report,
)
from asradv_core.testing import ToyBackend

FILES = ".partial", ".lock", "run.json", "results.jsonl", "scores.jsonl", "errors.jsonl"
FILES += "report.html", "tables/methods.txt", "audio/fgsm-35dB/00000-0.wav", "earlier.jsonl"
FOLDERS = "audio", "clean", "tables", "report", ".staged", ".committed"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", FILES + FOLDERS)
def test_nothing_goes_through_a_link_that_leaves_the_folder(toy, corpus, tmp_path, name):
    run, outside = tmp_path / "run", tmp_path / "outside"
    transfer(toy, "toy:b", corpus, run, attacks=FGSM())
    outside.mkdir()
    (outside / "results.jsonl").write_text("a secret")
    shutil.rmtree(run / name, ignore_errors=True)
    (run / name).unlink(missing_ok=True)
    (run / name).symlink_to(outside if name in FOLDERS else outside / "results.jsonl")
    before = contents(outside)
    for use in (
        lambda: write_report(run),
        lambda: score(run, "toy:c"),
        lambda: transfer(toy, "toy:b", corpus, run, attacks=FGSM(snr_db=20)),
    ):
        with suppress(RunError):
            use()
    assert contents(outside) == before
    own = [path for path in run.rglob("*") if path.resolve().is_relative_to(run) and path.is_file()]
    assert not any(b"a secret" in path.read_bytes() for path in own)


def test_no_file_holds_a_path_or_a_user_name(corpus, tmp_path):
    home = corpus.parent.rename(tmp_path / f"home of {getpass.getuser()}")
    (home / "1.wav").unlink()
    (home / "2.wav").write_bytes(b"damaged")
    model, victim = ToyBackend(), ToyBackend()
    model.name, model.details = f"mine:{home}/model", {"checkpoint": str(home / "model")}
    victim.name = f"mine:{home}/victim,lm={home}/words.arpa"
    study = transfer(model, victim, home / "list.csv", tmp_path / "run", attacks=FGSM())
    attack_dataset(model, sorted(home.glob("*.wav")), tmp_path / "run/files", attack=FGSM())
    FGSM()(model, study.result()[0].clean).save(tmp_path / "run/saved")
    assert len(study.failures) == 2
    for path, content in contents(tmp_path / "run").items():
        assert b"home of" not in content, path
        assert tmp_path.name.encode() not in content, path


@pytest.mark.parametrize(
    "line",
    ["not JSON", "[1]", "{}", {"transcripts": []}, {"condition": "other"}, {"snr_db": "loud"}],
    ids=str,
)
def test_a_malformed_line_gets_one_line(cli, toy, corpus, tmp_path, line):
    attack_dataset(toy, corpus, tmp_path / "run", attack=FGSM())
    results = tmp_path / "run/results.jsonl"
    first, *others = results.read_text().splitlines()
    line = line if isinstance(line, str) else json.dumps(json.loads(first) | line)
    results.write_text("\n".join([line, *others, ""]))
    status, _, error = cli("report", tmp_path / "run")
    assert (status, error.count("\n"), "delete it" in error) == (1, 1, True)


def test_a_line_cannot_name_audio_outside(toy, speech_file, tmp_path):
    attack_dataset(toy, speech_file, tmp_path / "run", attack=FGSM())
    results = tmp_path / "run/results.jsonl"
    results.write_text(json.dumps(json.loads(results.read_text()) | {"audio": str(speech_file)}))
    with pytest.raises(RunError, match="leads outside"):
        Result.load(tmp_path / "run")


@pytest.mark.parametrize("units", [lambda x: x * 32768.0, lambda x: (x * 32767).astype("int16")])
def test_a_defence_in_16_bit_units_is_refused(toy, speech, units):
    with pytest.raises(AsradvError, match=r"\[-1, 1\]"):
        transcribe(defended(toy, Function(lambda samples, _: units(samples))), speech)


def test_a_verdict_is_taken_without_tf32(speech, request):
    class Watched(ToyBackend):
        def transcribe(self, waveforms, lengths):
            seen.append([part.fp32_precision for part in settings])
            return super().transcribe(waveforms, lengths)

    seen, settings = [], (torch.backends.cuda.matmul, torch.backends.cudnn.conv)
    for part in settings:
        request.addfinalizer(partial(setattr, part, "fp32_precision", part.fp32_precision))
        part.fp32_precision = "tf32"
    FGSM()(Watched(), speech)
    assert seen == [["ieee", "ieee"]] * len(seen) != []
    assert [part.fp32_precision for part in settings] == ["tf32", "tf32"]
