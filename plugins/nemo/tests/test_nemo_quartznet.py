"""QuartzNet: a small trained one, the full architecture, and checkpoints old and broken."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest
import small_quartznet
import torch
from asradv_nemo import NemoBackend, loading
from asradv_nemo.quartznet import is_covered
from helpers import BRIEF, assert_moves_toward
from nemo.collections.asr.models import ASRModel
from omegaconf import OmegaConf
from speechbrain_folder import assemble

from asradv_core import BackendError, MinDistortion, Study, load_audio, load_backend, transcribe
from asradv_core.testing import check_backend


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("nemo") / "small.nemo"
    small_quartznet.train().save_to(str(path))
    return path


@pytest.fixture(scope="module")
def trained(checkpoint):
    return load_backend(f"nemo:{checkpoint}", device="cpu")


def nemos_transcript(checkpoint, path):
    return ASRModel.restore_from(checkpoint).transcribe([str(path)], verbose=False)[0].text.strip()


def archive(path, config, weights):
    """As NeMo 1.0's save_to wrote it: a gzipped tar of the folder "."."""
    folder = path.with_suffix("")
    folder.mkdir()
    OmegaConf.save(OmegaConf.create(config), folder / "model_config.yaml")
    torch.save(weights, folder / "model_weights.ckpt", _use_new_zipfile_serialization=False)
    with tarfile.open(path, "w:gz") as tar:
        tar.add(folder, arcname=".")
    return path


def test_the_trained_model_knows_its_clips_and_conforms(trained, clips):
    audio = [load_audio(clips / name) for name in small_quartznet.TEXTS]
    assert transcribe(trained, audio) == list(small_quartznet.TEXTS.values())
    assert {outcome.status for outcome in check_backend(trained)} == {"passed"}


def test_the_full_architecture_conforms_in_train_mode():
    torch.manual_seed(0)
    model = small_quartznet.quartznet(small_quartznet.QUARTZNET_15X5)
    # One batch gives batch norm real statistics, without which the logits would be flat.
    for module in model.modules():
        module.momentum = 1.0
    model(input_signal=0.1 * torch.randn(2, 16000), input_signal_length=torch.tensor([16000] * 2))
    assert sum(p.numel() for p in model.parameters()) == 18_924_381
    assert is_covered(model.encoder, model.decoder)
    checks = "untouched", "independent", "silence", "framework", "fast_path"
    assert [o for o in check_backend(NemoBackend(model), *checks) if o.status != "passed"] == []
    assert model.training


def test_the_command_reaches_a_target(cli, checkpoint, clips, tmp_path):
    flags = "--model", f"nemo:{checkpoint}", "--target", "We met at ten.", "--out", tmp_path
    assert cli("attack", clips / "kettle.flac", *flags)[0] == 0
    record = json.loads((tmp_path / "results.jsonl").read_text())
    assert record["success"]
    assert nemos_transcript(checkpoint, tmp_path / record["audio"]) == "we met at ten"


def test_one_example_fools_wav2vec2_and_quartznet(wav2vec2, trained, checkpoint, clips, tmp_path):
    clip = load_audio(clips / "kettle.flac", duration=1.0)
    result = MinDistortion(num_iter=120)([wav2vec2, trained], clip, target="go home")
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    assert transcribe(wav2vec2, load_audio(saved)) == ["GO HOME"]
    assert nemos_transcript(checkpoint, saved) == "go home"


def test_one_study_runs_across_the_three_frameworks(cli, checkpoint, clips, tmp_path):
    specs = [
        "wav2vec2:facebook/wav2vec2-base-960h",
        f"nemo:{checkpoint}",
        f"speechbrain:{assemble(tmp_path / 'speechbrain')},trust_remote_code=true",
    ]
    (tmp_path / "clip.wav").write_bytes(load_audio(clips / "kettle.flac", duration=0.8).to_wav())
    flags = "--snr-db", 10, "--num-iter", 4, "--out", tmp_path / "run"
    assert (
        cli("transfer", tmp_path / "clip.wav", "--source", *specs, "--victim", *specs, *flags)[0]
        == 0
    )
    cells = Study(tmp_path / "run").cells
    assert len(cells) == 9
    assert all(cell.wer.value > 0 for cell in cells if cell.source == cell.model)


@pytest.mark.parametrize("attack", BRIEF.values(), ids=BRIEF)
def test_each_attack_runs(trained, clips, attack):
    assert_moves_toward(attack, trained, load_audio(clips / "kettle.flac"), "go home")


@pytest.mark.parametrize("name", loading.RETIRED)
def test_a_retired_name_gives_a_checkpoint_of_nemo_1(trained, clips, tmp_path, monkeypatch, name):
    config, weights = (
        small_quartznet.configuration(small_quartznet.SMALL),
        trained.module.state_dict(),
    )
    if name == "QuartzNet15x5Base-En":
        config["preprocessor"]["stft_conv"] = True
        for part in ("preprocessor", "encoder", "decoder"):
            config[part] = {"cls": config[part].pop("_target_"), "params": config[part]}
        del weights["preprocessor.featurizer.window"]
        for basis in ("forward_basis", "inverse_basis"):
            weights[f"preprocessor.featurizer.stft.{basis}"] = torch.zeros(514, 1, 512)
    else:
        config["target"] = "nemo.collections.asr.models.ctc_models.EncDecCTCModel"
    assert loading.RETIRED[name].startswith("https://api.ngc.nvidia.com/")
    monkeypatch.setitem(loading.RETIRED, name, tmp_path.as_uri())
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path / "cache")
    with pytest.raises(BackendError, match="cannot download"):
        load_backend(f"nemo:{name}")
    archive(tmp_path / f"{name}.nemo", config, weights)
    heard = transcribe(load_backend(f"nemo:{name}"), load_audio(clips / "kettle.flac"))
    assert heard == ["please put the kettle on"]


def test_a_bad_checkpoint_gets_one_line(cli, checkpoint, clips, tmp_path):
    config = small_quartznet.configuration(small_quartznet.SMALL)
    (tmp_path / "text.nemo").write_text("not a checkpoint")
    (tmp_path / "cut.nemo").write_bytes(checkpoint.read_bytes()[:50_000])
    archive(tmp_path / "pickle.nemo", config, {"weight": io.BytesIO()})
    archive(tmp_path / "empty.nemo", config, {})
    causes = {
        "absent": "does not exist",
        "text": "not a .nemo archive",
        "cut": "cannot load",
        "pickle": "could run code",
        "empty": "state_dict",
    }
    for name, cause in causes.items():
        status, out, err = cli("check", f"nemo:{tmp_path / name}.nemo")
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert cause in err


def test_nemos_logs_stay_off_the_screen(checkpoint, clips):
    clip = clips / "kettle.flac"
    command = ["-m", "asradv_core.cli", "transcribe", clip, "--model", f"nemo:{checkpoint}"]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == (f"{clip}\tplease put the kettle on\n", "")


@pytest.mark.skipif(
    not os.environ.get("ASRADV_TEST_DOWNLOADS"), reason="set ASRADV_TEST_DOWNLOADS=1 to download"
)
@pytest.mark.parametrize("name", [*loading.RETIRED, "nvidia/stt_en_conformer_ctc_small"])
def test_nvidias_checkpoints(clips, name):
    model, clip = load_backend(f"nemo:{name}"), load_audio(clips / "kettle.flac")
    assert transcribe(model, clip) == ["please put the kettle on"]
    assert {outcome.status for outcome in check_backend(model)} == {"passed"}
    assert MinDistortion(num_iter=300)(model, clip, target="good day").success
