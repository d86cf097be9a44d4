"""Citrinet, Conformer-CTC and a hybrid model, tiny and with random weights."""

import pytest
import small_quartznet
import torch
from asradv_nemo import NemoBackend
from helpers import BRIEF, assert_moves_toward, train_sentencepiece
from nemo.collections.asr import models
from omegaconf import OmegaConf

from asradv_core import BackendError, load_audio, load_backend, transcribe
from asradv_core.testing import check_backend

MODULES = "nemo.collections.asr.modules"
HEAD = {"_target_": f"{MODULES}.ConvASRDecoder", "feat_in": 32, "num_classes": -1, "vocabulary": []}
CONFORMER = {
    "_target_": f"{MODULES}.ConformerEncoder",
    "feat_in": 64,
    "n_layers": 2,
    "d_model": 32,
    "conv_kernel_size": 7,
}
CITRINET = {
    "_target_": f"{MODULES}.ConvASREncoder",
    "feat_in": 64,
    "activation": "relu",
    "jasper": [
        small_quartznet.block(32, 5, repeat=2, stride=2)
        | {"se": True, "se_context_size": -1, "stride_last": True, "residual_mode": "stride_add"}
    ],
}
TRANSDUCER = {
    "model_defaults": {"enc_hidden": 32, "pred_hidden": 8},
    "decoder": {
        "_target_": f"{MODULES}.RNNTDecoder",
        "prednet": {"pred_hidden": 8, "pred_rnn_layers": 1},
    },
    "joint": {
        "_target_": f"{MODULES}.RNNTJoint",
        "jointnet": {"joint_hidden": 8, "activation": "relu"},
    },
    "decoding": {"strategy": "greedy", "greedy": {"max_symbols": 2}},
    "loss": {"loss_name": "pytorch"},
    "encoder": CONFORMER,
}
KINDS = {
    "citrinet": (models.EncDecCTCModelBPE, {"encoder": CITRINET, "decoder": HEAD}),
    "conformer": (models.EncDecCTCModelBPE, {"encoder": CONFORMER, "decoder": HEAD}),
    "hybrid": (models.EncDecHybridRNNTCTCBPEModel, TRANSDUCER | {"aux_ctc": {"decoder": HEAD}}),
    "transducer": (models.EncDecRNNTBPEModel, TRANSDUCER),
}


def build(folder, kind):
    torch.manual_seed(0)
    pieces = train_sentencepiece(folder / "tokenizer.model")
    (folder / "vocab.txt").write_text("\n".join(map(pieces.id_to_piece, range(len(pieces)))))
    model_class, parts = KINDS[kind]
    config = {
        "sample_rate": 16000,
        "validation_ds": {"manifest_filepath": None, "sample_rate": 16000, "shuffle": False},
        "tokenizer": {"dir": str(folder), "type": "bpe"},
        "preprocessor": {"_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor"},
    }
    return model_class(OmegaConf.create(config | parts))


@pytest.mark.parametrize("kind", ["citrinet", "conformer", "hybrid"])
def test_a_restored_model_conforms_and_reads_as_nemo_does(tmp_path, clips, kind):
    model = build(tmp_path, kind)
    model.save_to(str(tmp_path / "model.nemo"))
    backend = load_backend(f"nemo:{tmp_path / 'model.nemo'}", device="cpu")
    assert [outcome for outcome in check_backend(backend) if outcome.status != "passed"] == []
    assert ("head" in backend.details) == (kind == "hybrid")

    clip, model.cur_decoder = load_audio(clips / "kettle.flac"), "ctc"
    assert transcribe(backend, clip) == [model.transcribe(clip.samples)[0].text.strip()]
    assert_moves_toward(BRIEF["max-error"], backend, clip, "the lazy dog")


def test_a_live_transducer_is_refused(tmp_path):
    with pytest.raises(BackendError, match="no CTC head"):
        NemoBackend(build(tmp_path, "transducer"))
