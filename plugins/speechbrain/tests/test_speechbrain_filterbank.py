"""Filterbank models with SentencePiece labels, tiny and with random weights."""

import pytest
import torch
from asradv_speechbrain import SpeechBrainBackend
from helpers import (
    BRIEF,
    assert_lowers_the_loss,
    assert_moves_toward,
    failures,
    train_sentencepiece,
)
from hyperpyyaml import load_hyperpyyaml
from speechbrain.inference.ASR import EncoderASR, EncoderDecoderASR

from asradv_core import FGSM, BackendError, load_audio, load_backend, transcribe
from asradv_core.testing import check_backend

COMMON = """
features: !new:speechbrain.lobes.features.Fbank {n_mels: 20}
norm: !new:speechbrain.processing.features.InputNormalization {norm_type: sentence}
rnn: !new:speechbrain.nnet.RNN.GRU {hidden_size: 16, input_size: 20, bidirectional: True}
ctc_lin: !new:speechbrain.nnet.linear.Linear {input_size: 32, n_neurons: 40}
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
    "test_beam_search: {blank_index: 0, beam_size: 2}"
)
KINDS = {
    "greedy": (GREEDY + " {blank_id: 0}", 0),
    "blank last": (GREEDY + " {blank_id: -1}", 39),
    "beam search": (COMMON + HEAD + BEAM, 0),
    "encoder-decoder": (COMMON + "blank_index: 0", 0),
}

SEARCH = """
    bos_index: 0
    eos_index: 0
    min_decode_ratio: 0
    max_decode_ratio: 0.1
    beam_size: 3
    temperature: 1.25
"""
DECODERS = {
    "recurrent": """
emb: !new:speechbrain.nnet.embedding.Embedding {num_embeddings: 40, embedding_dim: 8}
dec: !new:speechbrain.nnet.RNN.AttentionalRNNDecoder [gru, content, 32, 8, 1, 32, 8]
parts: !new:torch.nn.ModuleList [[!ref <emb>, !ref <dec>]]
decoder: !new:speechbrain.decoders.S2SRNNBeamSearcher
    embedding: !ref <emb>
    decoder: !ref <dec>
    linear: !ref <ctc_lin>"""
    + SEARCH,
    "transformer": """
parts: !new:speechbrain.lobes.models.transformer.TransformerASR.TransformerASR
    {tgt_vocab: 40, input_size: 32, d_model: 32, nhead: 2, d_ffn: 16, causal: False,
     num_encoder_layers: 1, num_decoder_layers: 1}
decoder: !new:speechbrain.decoders.S2STransformerBeamSearcher
    modules: [!ref <parts>, !ref <ctc_lin>]"""
    + SEARCH,
    "transducer": """
emb: !new:speechbrain.nnet.embedding.Embedding {num_embeddings: 40, embedding_dim: 8}
dec: !new:speechbrain.nnet.RNN.GRU {hidden_size: 32, input_size: 8}
parts: !new:torch.nn.ModuleList [[!ref <emb>, !ref <dec>]]
transducer_beam_search: True
decoder: !new:speechbrain.decoders.transducer.TransducerBeamSearcher
    decode_network_lst: [!ref <emb>, !ref <dec>]
    tjoint: !new:speechbrain.nnet.transducer.transducer_joint.Transducer_joint []
    classifier_network: [!ref <ctc_lin>]
    blank_id: 0
    beam_size: 1
""",
}


def build(folder, hyperparams):
    torch.manual_seed(0)
    (folder / "hyperparams.yaml").write_text(hyperparams)
    torch.save(load_hyperpyyaml(hyperparams)["weights"].state_dict(), folder / "weights.ckpt")
    train_sentencepiece(folder / "tokenizer.ckpt")
    head = ",head=ctc" * ("decoding_function" not in hyperparams and "Searcher" not in hyperparams)
    return f"speechbrain:{folder},trust_remote_code=true{head}"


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
    encode = model._encode
    monkeypatch.setattr(model, "_encode", lambda rows, counts: encode(rows.roll(500), counts))
    (outcome,) = check_backend(model, "framework")
    assert "from the framework's own" in outcome.detail


@pytest.mark.parametrize("kind", DECODERS)
def test_an_encoder_decoder_model_is_attacked_and_judged_by_its_decoder(tmp_path, clips, kind):
    whole = COMMON.replace("!new:torch.nn.Identity []", "!ref <decoder>")
    whole = whole.replace("!ref <ctc_lin>]]", "!ref <ctc_lin>, !ref <parts>]]")
    first, rest = whole.split("weights: !new", 1)
    build(tmp_path, f"{first}{DECODERS[kind]}weights: !new{rest}")
    model = load_backend(f"{tmp_path},trust_remote_code=true", device="cpu")
    clip = load_audio(clips / "kettle.flac", duration=0.6)
    assert failures(model, audio=clip) == []
    (path := tmp_path / "clip.wav").write_bytes(clip.to_wav(bits=None))
    live = EncoderDecoderASR.from_hparams(str(tmp_path))
    assert transcribe(model, clip) == [live.transcribe_file(str(path)).strip()]
    assert transcribe(SpeechBrainBackend(live), clip) == transcribe(model, clip)
    assert_lowers_the_loss(BRIEF["pgd"], model, clip, "a dog")
    (recorded,) = FGSM()(model, clip).manifest["models"].values()
    assert ("Searcher" in recorded["decoder"], "head" in recorded) == (True, False)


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


@pytest.mark.parametrize("fault", ["another key", "not among the loadables"])
def test_a_head_that_stayed_random_is_refused(tmp_path, fault):
    hyperparams = KINDS["greedy"][0]
    if fault == "not among the loadables":
        hyperparams = hyperparams.replace("<rnn>, !ref <ctc_lin>]]", "<rnn>]]")
    spec, path = build(tmp_path, hyperparams), tmp_path / "weights.ckpt"
    torch.save({key.replace("1.w.", "2.w."): w for key, w in torch.load(path).items()}, path)
    with pytest.raises(BackendError, match="no weights for .*ctc_lin"):
        load_backend(spec)
