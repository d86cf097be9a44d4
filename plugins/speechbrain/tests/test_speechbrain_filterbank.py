"""Filterbank models with SentencePiece labels, tiny and with random weights."""

import pytest
import torch
from asradv_speechbrain import SpeechBrainBackend
from helpers import BRIEF, assert_moves_toward, train_sentencepiece
from hyperpyyaml import load_hyperpyyaml
from speechbrain.inference.ASR import EncoderASR

from asradv_core import FGSM, BackendError, load_audio, load_backend, transcribe
from asradv_core.testing import check_backend

COMMON = """
features: !new:speechbrain.lobes.features.Fbank {n_mels: 20}
norm: !new:speechbrain.processing.features.InputNormalization {norm_type: sentence}
rnn: !new:speechbrain.nnet.RNN.GRU {hidden_size: 16, input_size: 20, bidirectional: True}
ctc_lin: !new:torch.nn.Linear [32, 40]
weights: !new:torch.nn.ModuleList [[!ref <rnn>, !ref <ctc_lin>]]
tokenizer: !new:sentencepiece.SentencePieceProcessor
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables: {weights: !ref <weights>, tokenizer: !ref <tokenizer>}
modules: {encoder: !ref <encoder>, decoder: !new:torch.nn.Identity []}
encoder: !new:speechbrain.nnet.containers.LengthsCapableSequential
    features: !ref <features>
    norm: !ref <norm>
    rnn: !ref <rnn>
"""
HEAD = "    ctc_lin: !ref <ctc_lin>\n"
GREEDY = COMMON + HEAD + "decoding_function: !name:speechbrain.decoders.ctc_greedy_decode"
BEAM = (
    "decoding_function: !name:speechbrain.decoders.ctc.CTCBeamSearcher\n"
    "test_beam_search: {blank_index: 0}"
)
KINDS = {
    "greedy": (GREEDY + " {blank_id: 0}", 0),
    "blank last": (GREEDY + " {blank_id: -1}", 39),
    "beam search": (COMMON + HEAD + BEAM, 0),
    "encoder-decoder": (COMMON + "blank_index: 0", 0),
}


def build(folder, hyperparams):
    torch.manual_seed(0)
    (folder / "hyperparams.yaml").write_text(hyperparams)
    torch.save(load_hyperpyyaml(hyperparams)["weights"].state_dict(), folder / "weights.ckpt")
    train_sentencepiece(folder / "tokenizer.ckpt")
    return f"speechbrain:{folder},trust_remote_code=true"


@pytest.mark.parametrize("kind", KINDS)
def test_it_conforms(tmp_path, speech, kind):
    hyperparams, blank = KINDS[kind]
    model = load_backend(build(tmp_path, hyperparams), device="cpu")
    assert [outcome for outcome in check_backend(model) if outcome.status != "passed"] == []
    assert model.vocabulary.blank == blank
    (recorded,) = FGSM()(model, speech).manifest["models"].values()
    assert ("CTC head" in recorded.get("head", "")) == (kind == "encoder-decoder")


@pytest.mark.parametrize("kind", ["greedy", "encoder-decoder"])
def test_the_framework_check_notices_another_front_end(tmp_path, monkeypatch, kind):
    model = load_backend(build(tmp_path, KINDS[kind][0]), device="cpu")
    logits = model._logits
    monkeypatch.setattr(model, "_logits", lambda row: logits(row.roll(500)))
    (outcome,) = check_backend(model, "framework")
    assert "from the framework's own" in outcome.detail


def test_a_live_model_reads_as_speechbrain_does(tmp_path, clips):
    build(tmp_path, KINDS["greedy"][0])
    live, path = EncoderASR.from_hparams(str(tmp_path)), clips / "kettle.flac"
    assert transcribe(SpeechBrainBackend(live), load_audio(path)) == [
        live.transcribe_file(str(path)).strip()
    ]


@pytest.mark.parametrize("attack", BRIEF.values(), ids=BRIEF)
def test_each_attack_runs(tmp_path, clips, attack):
    model = load_backend(build(tmp_path, KINDS["greedy"][0]), device="cpu")
    assert_moves_toward(attack, model, load_audio(clips / "kettle.flac", duration=0.5), "the dog")


def test_the_yaml_does_not_run_without_trust(cli, tmp_path):
    made = tmp_path / "made"
    (tmp_path / "hyperparams.yaml").write_text(f"step: !apply:os.mkdir [{made}]")
    status, _, err = cli("check", f"speechbrain:{tmp_path}")
    assert (status, err.count("\n"), made.exists()) == (1, 1, False)
    assert "trust_remote_code=true" in err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("ctc_lin", "other"), "no CTC head"),
        ((", !ref <ctc_lin>]]", "]]"), "would be random"),
        (("blank_index", "other"), "which token is blank"),
    ],
)
def test_a_head_that_cannot_be_judged_is_refused(tmp_path, change, cause):
    with pytest.raises(BackendError, match=cause):
        load_backend(build(tmp_path, KINDS["encoder-decoder"][0].replace(*change)))


def test_missing_and_corrupt_files_get_one_line(cli, tmp_path):
    spec = f"speechbrain:{tmp_path},trust_remote_code=true"
    assert "has no hyperparams.yaml" in cli("check", spec)[2]
    build(tmp_path, KINDS["greedy"][0])
    (tmp_path / "weights.ckpt").write_bytes(b"damaged")
    status, _, err = cli("check", spec)
    assert (status, err.count("\n")) == (1, 1)
    assert "cannot load" in err
