"""Citrinet, Conformers and transducers, tiny and with random weights."""

import parakeet_nemo
import pytest
import small_quartznet
import torch
from asradv_nemo import NemoBackend, conformer
from helpers import (
    BRIEF,
    assert_lowers_the_loss,
    assert_moves_toward,
    failures,
    large_checkpoints,
    tiny_parakeet,
    train_sentencepiece,
)
from nemo.collections.asr import models
from omegaconf import OmegaConf

from asradv_core import BackendError, MinDistortion, load_audio, load_backend, transcribe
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
TDT = {
    "joint": TRANSDUCER["joint"] | {"num_extra_outputs": 3},
    "decoding": {
        "strategy": "greedy_batch",
        "model_type": "tdt",
        "durations": [0, 1, 2],
        "greedy": {"max_symbols": 2},
    },
    "loss": {"loss_name": "tdt_pytorch", "tdt_pytorch_kwargs": {"durations": [0, 1, 2]}},
}
KINDS = {
    "citrinet": (models.EncDecCTCModelBPE, {"encoder": CITRINET, "decoder": HEAD}),
    "conformer": (models.EncDecCTCModelBPE, {"encoder": CONFORMER, "decoder": HEAD}),
    "hybrid": (models.EncDecHybridRNNTCTCBPEModel, TRANSDUCER | {"aux_ctc": {"decoder": HEAD}}),
    "transducer": (models.EncDecRNNTBPEModel, TRANSDUCER),
    "tdt": (models.EncDecRNNTBPEModel, TRANSDUCER | TDT),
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


@pytest.mark.parametrize(
    ("kind", "head"), [("transducer", ""), ("tdt", ""), ("hybrid", ",head=transducer")]
)
def test_a_transducer_conforms_and_reads_as_nemo_does(tmp_path, clips, kind, head):
    model = build(tmp_path, kind)
    with torch.no_grad():
        # So that it writes some tokens, and not one after another.
        model.joint.joint_net[-1].weight *= 8
        model.joint.joint_net[-1].bias[model.decoder.blank_idx] = 3
    model.save_to(str(tmp_path / "model.nemo"))
    backend = load_backend(f"{tmp_path / 'model.nemo'}{head}", device="cpu")
    assert conformer.is_covered(backend.module.encoder)
    assert failures(backend) == []
    clip = load_audio(clips / "kettle.flac")
    assert transcribe(backend, clip) == [model.transcribe(clip.samples)[0].text.strip()] != [""]
    assert_lowers_the_loss(BRIEF["max-error"], backend, clip, "the lazy dog")


def test_a_head_that_the_model_lacks_is_refused(tmp_path):
    with pytest.raises(BackendError, match="no ctc head; use head=transducer"):
        NemoBackend(build(tmp_path, "transducer"), head="ctc")


@pytest.mark.parametrize(
    "source", ["tiny", pytest.param(parakeet_nemo.SOURCE, marks=large_checkpoints)]
)
def test_parakeets_weights_give_the_same_logits_in_nemo(tmp_path, clips, source):
    if source == "tiny":
        tiny_parakeet(source := str(tmp_path / "tiny"), "CTC")
    clip = load_audio(clips / "kettle.flac")
    theirs = load_backend(source, device="cpu")
    expected, heard = theirs.framework_logits(clip).log_softmax(-1), transcribe(theirs, clip)
    del theirs
    model = load_backend(str(parakeet_nemo.assemble(tmp_path / "p.nemo", source)), device="cpu")
    torch.testing.assert_close(model.framework_logits(clip), expected, atol=0.02, rtol=0)
    assert failures(model) == []
    if source == parakeet_nemo.SOURCE:
        assert transcribe(model, clip) == heard
        assert MinDistortion(measure="snr", num_iter=80)(model, clip, target="good day").success
