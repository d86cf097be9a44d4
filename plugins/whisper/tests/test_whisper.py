from contextlib import nullcontext

import numpy as np
import pytest
import soundfile
import torch
import transformers
from asradv_whisper import WhisperTranscriber
from helpers import BRIEF, assert_lowers_the_loss, failures

from asradv_core import (
    FGSM,
    BackendError,
    InputError,
    MaxError,
    MinDistortion,
    Mode,
    WhiteNoise,
    load_audio,
    load_backend,
    normalize,
    transcribe,
)
from asradv_core.audio.batch import to_batch
from asradv_core.models.attention import AttentionScores
from asradv_core.models.scores import Tokens
from asradv_core.toolkit import pad

NAME = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def whisper():
    return load_backend(f"whisper:{NAME}", device="cpu")


def test_a_clip_over_30_s_is_heard_to_its_end_beside_a_short_one(whisper, clips):
    kettle, letter = (load_audio(clips / f"{name}.flac").samples for name in ("kettle", "letter"))
    long = np.concatenate([kettle, np.zeros(29 * 16000, np.float32), letter])
    heard = list(map(normalize, transcribe(whisper, [long, kettle])))
    assert heard[0].endswith("letter home")
    assert heard[1] == "please put the kettle on"


def test_a_clip_over_30_s_is_refused_as_a_source_and_still_takes_noise(whisper, kettle):
    long = np.pad(kettle.samples, (0, 29 * 16000))
    with pytest.raises(InputError, match="up to 30 s.*victim"):
        FGSM()(whisper, long)
    assert WhiteNoise()(whisper, long).clean_transcript


def build():
    """Whisper's tokenizer and generation config, on a tiny model with a window of 2 s."""
    torch.manual_seed(0)
    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "init_std": 0.3}
    sizes |= {
        f"{part}_{what}": 2
        for part in ("encoder", "decoder")
        for what in ("layers", "attention_heads")
    }
    config = transformers.WhisperConfig.from_pretrained(
        NAME, max_source_positions=100, max_target_positions=16, **sizes
    )
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig.from_pretrained(NAME)
    processor = transformers.WhisperProcessor(
        transformers.WhisperFeatureExtractor(chunk_length=2),
        transformers.AutoTokenizer.from_pretrained(NAME),
    )
    return model, processor


@pytest.fixture(scope="module")
def tiny():
    return WhisperTranscriber(*build())


@pytest.fixture
def kettle(clips):
    return load_audio(clips / "kettle.flac")


def test_it_conforms(tiny, whisper, kettle):
    assert failures(tiny) == []
    assert failures(whisper, "framework", audio=kettle) == []


@pytest.mark.parametrize("attack", BRIEF.values(), ids=BRIEF)
def test_each_attack_runs(tiny, kettle, attack):
    assert_lowers_the_loss(attack, tiny, kettle.samples[:12000], "the dog")


def test_transformers_own_generation_confirms_a_target(whisper, kettle, tmp_path):
    result = MinDistortion(measure="snr", num_iter=60)(
        whisper, kettle, target="THE GARDEN IS GREEN"
    )
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    inputs = transformers.AutoProcessor.from_pretrained(NAME)(
        soundfile.read(saved)[0], sampling_rate=16000, return_tensors="pt"
    )
    ids = whisper.module.generate(**inputs, language="en", task="transcribe")[0].tolist()
    assert whisper.vocabulary.decode(ids) == result.target == "The garden is green."
    assert result.snr_db > 25


def test_a_rough_step_leaves_out_the_padding_and_keeps_the_gradient(whisper, kettle):
    tokens, found = Tokens.of([whisper.vocabulary.spell("good day")], "cpu"), []
    widths = []
    norm = whisper.module.model.encoder.layer_norm
    rough = Mode("rough")
    noise = 1e-4 * torch.randn(len(kettle))
    for mode, delta in ((rough, 0), (rough, noise), (Mode(), noise)):
        row = (torch.from_numpy(kettle.samples) + delta).requires_grad_()
        with (
            norm.register_forward_hook(lambda _, x, y: widths.append(y.shape[1]))
            if found
            else nullcontext()
        ):
            loss = whisper.score(*pad([row]), tokens, mode).nll()
        found.append(torch.autograd.grad(loss, row)[0])
    assert widths[0] < 120 < widths[1] == 1500
    assert torch.cosine_similarity(*found[1:], dim=0) > 0.9


def test_untargeted_it_changes_words_and_not_their_form(whisper, kettle):
    def loss(text, words_only):
        ids = whisper._processor.tokenizer.encode(text, add_special_tokens=False)
        return float(
            AttentionScores(whisper, decoder, Tokens.of([ids], "cpu"), stops=True).nll(
                words_only=words_only
            )
        )

    decoder = whisper.listen(*to_batch([kettle], "cpu"), Mode())
    shouted = " please Put the kettle on!"
    assert loss(shouted, True) < loss(shouted, False) / 2
    assert loss(" Please put the table on.", True) > 4
    result = MaxError(snr_db=30, num_iter=8)(whisper, kettle, label="PLEASE PUT THE KETTLE ON")
    assert result.wer >= 0.4


def test_beams_judge_and_are_recorded(kettle, monkeypatch):
    model, processor = build()
    generate, widths = model.generate, set()
    monkeypatch.setattr(
        model, "generate", lambda **given: widths.add(given["num_beams"]) or generate(**given)
    )
    beam = WhisperTranscriber(model, processor, beams=4)
    assert failures(beam, "verdict") == []
    result = FGSM()(beam, kettle)
    assert widths == {4}
    assert [result.clean_transcript] == transcribe(beam, result.clean)
    assert [facts["decoder"] for facts in result.manifest["models"].values()] == [
        "beam search of width 4"
    ]


def test_an_outdated_generation_config_is_named():
    model, processor = build()
    del model.generation_config.lang_to_id
    with pytest.raises(BackendError, match="outdated: it has no lang_to_id"):
        WhisperTranscriber(model, processor)


def test_a_bare_hub_name_finds_this_plugin():
    assert load_backend(f"{NAME},beams=2").name == f"whisper:{NAME},beams=2"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("facebook/wav2vec2-base-960h", "write wav2vec2:facebook"), ("x,language=xx", "no language")],
)
def test_a_wrong_spec_is_refused(spec, cause):
    with pytest.raises(BackendError, match=cause):
        load_backend(f"whisper:{spec}")
