"""An EncoderASR with real weights: those of wav2vec2-base-960h."""

import json
import os
import re

import pytest
from speechbrain.inference.ASR import EncoderASR
from speechbrain_folder import SOURCE, assemble

from asradv_core import MinDistortion, load_audio, load_backend, transcribe
from asradv_core.testing import check_backend


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return assemble(tmp_path_factory.mktemp("speechbrain"))


@pytest.fixture(scope="module")
def model(folder):
    return load_backend(f"speechbrain:{folder}", trust_remote_code=True, device="cpu")


def test_it_transcribes_as_the_transformers_model_does(model, wav2vec2, librispeech):
    clips = [load_audio(path) for path, _ in librispeech[:60:6]]
    assert model.vocabulary.blank != wav2vec2.vocabulary.blank
    assert transcribe(model, clips) == transcribe(wav2vec2, clips)


def test_it_conforms_and_its_lobe_stays_frozen(model):
    assert [outcome for outcome in check_backend(model) if outcome.status != "passed"] == []
    assert model.module[0].encoder.wav2vec2.freeze


def test_the_command_reaches_a_target(cli, folder, clips, tmp_path):
    (tmp_path / "clip.wav").write_bytes(load_audio(clips / "kettle.flac", duration=1.0).to_wav())
    flags = "--model", f"speechbrain:{folder},trust_remote_code=true", "--num-iter", 30
    cli("attack", tmp_path / "clip.wav", *flags, "--target", "good day", "--out", tmp_path / "run")
    record = json.loads((tmp_path / "run/results.jsonl").read_text())
    heard = EncoderASR.from_hparams(str(folder)).transcribe_file(
        str(tmp_path / "run" / record["audio"])
    )
    assert (record["success"], heard.split()) == (True, ["GOOD", "DAY"])


def test_a_lobe_from_the_hub_leaves_nothing_in_the_working_directory(folder, tmp_path, monkeypatch):
    text = (folder / "hyperparams.yaml").read_text()
    text = re.sub("source: .*\n    save_path: .*", f"source: {SOURCE}\n    save_path: cache", text)
    (folder / "hub.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    load_backend(f"speechbrain:{folder}", trust_remote_code=True, hparams_file="hub.yaml")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(
    not os.environ.get("ASRADV_TEST_DOWNLOADS"), reason="set ASRADV_TEST_DOWNLOADS=1 to download"
)
@pytest.mark.parametrize("name", ["asr-wav2vec2-librispeech", "asr-crdnn-rnnlm-librispeech"])
def test_speechbrains_checkpoints(clips, name):
    model = load_backend(f"speechbrain:speechbrain/{name}", trust_remote_code=True)
    clip = load_audio(clips / "kettle.flac")
    assert {outcome.status for outcome in check_backend(model)} == {"passed"}
    assert MinDistortion(num_iter=300)(model, clip, target="good day").success
