"""Every supported architecture, tiny and with random weights."""

import json
import shutil

import pytest
import torch
import transformers
from asradv_wav2vec2 import Wav2Vec2Backend
from asradv_wav2vec2.fast import is_covered
from helpers import BRIEF, assert_moves_toward, failures
from safetensors.torch import save_file

from asradv_core import (
    PGD,
    BackendError,
    CTCBackend,
    InputError,
    MaxError,
    load_backend,
    transcribe,
)
from asradv_core.tensors import pad
from asradv_core.testing import check_backend

VOCABULARY = {"|": 0, "a": 1, "b": 2, "<pad>": 3, "<unk>": 4}
TINY = {
    "vocab_size": 5,
    "pad_token_id": 3,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_dim": [8] * 7,
    "num_conv_pos_embedding_groups": 2,
    "initializer_range": 0.3,
}
LARGE_STYLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
KINDS = {
    "group norm": ("wav2vec2", {"conv_bias": True}),
    "layer norm": ("wav2vec2", LARGE_STYLE),
    "mms": ("wav2vec2", LARGE_STYLE | {"adapter_attn_dim": 4}),
    "hubert": ("hubert", {"feat_proj_layer_norm": False, "num_conv_pos_embeddings": 15}),
    "wavlm": ("wavlm", {}),
    "data2vec": ("data2vec-audio", {}),
    "sew": ("sew", {"conv_stride": [5, 2, 2, 2, 2, 2, 2], "conv_kernel": [10, 3, 3, 3, 3, 2, 2]}),
}


def build(folder, kind, vocabulary=VOCABULARY, normalizes=True, **tokenizer_options):
    torch.manual_seed(0)
    model_type, changes = KINDS[kind]
    config = transformers.AutoConfig.for_model(model_type, **TINY | changes)
    model = transformers.AutoModelForCTC.from_config(config)
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    processor = transformers.Wav2Vec2Processor(
        transformers.Wav2Vec2FeatureExtractor(do_normalize=normalizes),
        transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), **tokenizer_options),
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


@pytest.fixture
def rows():
    generator = torch.Generator().manual_seed(0)
    return [0.1 * torch.randn(n, generator=generator) + 0.02 for n in (3000, 16000, 7777)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("normalizes", [True, False])
def test_a_batch_equals_transformers_own_loop_on_every_path(tmp_path, rows, kind, normalizes):
    model, processor = build(tmp_path, kind, normalizes=normalizes)
    backend = load_backend(f"wav2vec2:{tmp_path}", device="cpu")
    assert is_covered(backend.module) == (kind not in ("wavlm", "data2vec", "sew"))
    batch, lengths = pad(rows)
    batch.requires_grad_()
    gradients = []
    for logits, frames, _ in (
        backend.emissions(batch, lengths),
        backend.fast_path("exact")(batch, lengths, 0.0),
        backend.fast_path("logits")(batch, lengths, 1.0),
    ):
        total = 0
        for row, ours, count in zip(rows, logits, frames, strict=True):
            inputs = processor(row.numpy(), sampling_rate=16000, return_tensors="pt").input_values
            torch.testing.assert_close(
                ours[:count], model.eval()(inputs).logits[0], atol=1e-3, rtol=0
            )
            total += ours[:count].square().sum()
        gradients.append(torch.autograd.grad(total, batch)[0])
    stock, exact, shaped = gradients
    assert (exact - stock).norm() < 1e-3 * stock.norm() < (shaped - stock).norm()
    assert torch.cosine_similarity(shaped, stock).min() > 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_a_live_model_in_train_mode_is_attacked_and_left_alone(tmp_path, rows, kind):
    model, processor = build(tmp_path, kind)
    result = MaxError(snr_db=10, num_iter=5)(Wav2Vec2Backend(model.train(), processor), rows)
    assert result.cer > 0.2
    assert all(module.training for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_model_with_a_hook_takes_the_stock_path(tmp_path):
    model, _ = build(tmp_path, "group norm")
    model.wav2vec2.feature_projection.register_forward_hook(lambda *_: None)
    assert not is_covered(model)


def test_one_option_switches_adapter_and_tokenizer(tmp_path, monkeypatch):
    french = {"|": 0, "é": 1, "ç": 2, "<pad>": 3, "<unk>": 4}
    model, _ = build(tmp_path, "mms", {"eng": VOCABULARY, "fra": french}, target_lang="eng")
    adapter = {name: -weight.detach() for name, weight in model._get_adapters().items()}
    save_file(adapter, tmp_path / "adapter.fra.safetensors")
    backend = load_backend(f"wav2vec2:{tmp_path},language=fra", device="cpu")
    assert backend.vocabulary.encode("É ç") == [1, 0, 2]
    assert torch.equal(backend.module.lm_head.weight, -model.lm_head.weight)
    with pytest.raises(BackendError, match="deu"):
        load_backend(f"wav2vec2:{tmp_path},language=deu")

    # From the hub's cache, with a hub that cannot be reached.
    repo = tmp_path / "cache/models--our--mms"
    shutil.copytree(tmp_path, repo / "snapshots" / ("0" * 40), ignore=lambda *_: ["cache"])
    (repo / "refs/refs/pr").mkdir(parents=True)
    (repo / "refs/refs/pr/1").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    asked = []

    def unreachable(*address, **_):
        asked.append(address)
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", unreachable)
    monkeypatch.setattr("huggingface_hub.file_download.get_hf_file_metadata", pytest.fail)
    cached = load_backend("wav2vec2:our/mms,revision=refs/pr/1,language=fra", device="cpu")
    assert asked
    assert torch.equal(cached.module.lm_head.weight, backend.module.lm_head.weight)


def test_a_checkpoint_without_a_ctc_head_is_refused(tmp_path):
    model, _ = build(tmp_path, "group norm")
    model.wav2vec2.save_pretrained(tmp_path)
    with pytest.raises(BackendError, match="lm_head"):
        load_backend(f"wav2vec2:{tmp_path}")


def test_bad_checkpoints_and_clips_get_one_line(tmp_path, rows):
    build(tmp_path, "group norm")
    backend = load_backend(f"wav2vec2:{tmp_path}")
    for use in (transcribe, PGD()):
        with pytest.raises(InputError, match="too short"):
            use(backend, rows[0][:300])
    (tmp_path / "model.safetensors").write_bytes(b"damaged")
    for source, cause in [(tmp_path, "whole checkpoint"), (tmp_path / "absent", "not a folder")]:
        with pytest.raises(BackendError, match=cause) as error:
            load_backend(f"wav2vec2:{source}")
        assert "\n" not in str(error.value)


@pytest.mark.parametrize("kind", KINDS)
def test_it_conforms(tmp_path, kind):
    outcomes = check_backend(Wav2Vec2Backend(*build(tmp_path, kind)))
    assert [outcome for outcome in outcomes if outcome.status != "passed"] == []


@pytest.mark.parametrize("attack", BRIEF.values(), ids=BRIEF)
def test_each_attack_runs(tmp_path, rows, attack):
    assert_moves_toward(attack, Wav2Vec2Backend(*build(tmp_path, "group norm")), rows[1], "ab ba")


def test_hooks_smooth_the_gradient_as_the_fast_path_does(tmp_path, rows):
    backend = Wav2Vec2Backend(*build(tmp_path, "layer norm"))
    batch, lengths = pad(rows[:1])
    batch.requires_grad_()
    fast, hooked = (
        torch.autograd.grad(path(batch, lengths, 1.0).logits.square().sum(), batch)[0]
        for path in (backend.fast_path("exact"), CTCBackend.fast_path(backend, "exact"))
    )
    assert (fast - hooked).norm() < 1e-3 * fast.norm()


@pytest.mark.parametrize("samples", [12000, 12160])
def test_w2v_bert_loads_by_its_folder_and_conforms(tmp_path, rows, samples):
    tokenizer = build(tmp_path, "group norm")[1].tokenizer
    settings = {name: TINY[name] for name in TINY if "conv" not in name}
    folder = tmp_path / "bert"
    transformers.Wav2Vec2BertForCTC(transformers.Wav2Vec2BertConfig(**settings)).save_pretrained(
        folder
    )
    transformers.Wav2Vec2BertProcessor(
        transformers.SeamlessM4TFeatureExtractor(), tokenizer
    ).save_pretrained(folder)
    model = load_backend(str(folder), device="cpu")
    assert failures(model, audio=rows[1][:samples]) == []
    assert_moves_toward(BRIEF["max-error"], model, rows[1], "ab ba")


@pytest.mark.parametrize("kind", ["wavlm", "sew"])
def test_a_checkpoint_may_name_no_tokenizer_class(tmp_path, speech, kind):
    build(tmp_path, kind)
    named = transcribe(load_backend(f"wav2vec2:{tmp_path}"), speech)
    settings = json.loads((tmp_path / "tokenizer_config.json").read_text())
    del settings["tokenizer_class"]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert transcribe(load_backend(str(tmp_path)), speech) == named


@pytest.mark.parametrize("blank", ["<s>", "<pad>"])
def test_the_blank_of_a_checkpoint_from_fairseq(tmp_path, speech, blank):
    vocabulary = {"<s>": 0, "<pad>": 1, "|": 2, "a": 3, "<unk>": 4}
    model, _ = build(tmp_path, "group norm", vocabulary)
    model.lm_head.bias.data[vocabulary[blank]] += 10
    model.save_pretrained(tmp_path)
    backend = load_backend(f"wav2vec2:{tmp_path}")
    assert (backend.vocabulary.blank, transcribe(backend, speech)) == (vocabulary[blank], [""])


def test_a_phoneme_checkpoint_keeps_its_tokens_apart(tmp_path):
    build(tmp_path, "group norm", {"|": 0, "aa": 1, "b": 2, "<pad>": 3, "<unk>": 4})
    tokenizer = transformers.Wav2Vec2PhonemeCTCTokenizer(
        str(tmp_path / "vocab.json"), do_phonemize=False
    )
    tokenizer.save_pretrained(tmp_path)
    vocabulary = load_backend(f"wav2vec2:{tmp_path}").vocabulary
    assert vocabulary.decode([1, 2, 1]) == tokenizer.decode([1, 2, 1]) == "aa b aa"


def test_a_model_inside_data_parallel(tmp_path, speech):
    model, processor = build(tmp_path, "group norm")
    bare, wrapped = (Wav2Vec2Backend(m, processor) for m in (model, torch.nn.DataParallel(model)))
    assert (
        MaxError(num_iter=2)(wrapped, speech).transcript
        == MaxError(num_iter=2)(bare, speech).transcript
    )
