"""Parakeet's three kinds: tiny with random weights, and on request NVIDIA's checkpoints."""

import pytest
import soundfile
import torch
import transformers
from asradv_parakeet import ParakeetBackend
from asradv_parakeet.encoder import features, is_covered
from helpers import BRIEF, assert_lowers_the_loss, failures, large_checkpoints, tiny_parakeet

from asradv_core import (
    PGD,
    BackendError,
    InputError,
    MinDistortion,
    load_audio,
    load_backend,
    normalize,
    transcribe,
)
from asradv_core.toolkit import pad

every_kind = pytest.mark.parametrize("kind", ["CTC", "RNNT", "TDT"])


@pytest.fixture
def clip(clips):
    return load_audio(clips / "kettle.flac")


def generated(model, processor, samples):
    """By none of our code."""
    output = model.eval().generate(**processor(samples, sampling_rate=16000, return_tensors="pt"))
    sequences = getattr(output, "sequences", output)
    return processor.batch_decode(sequences, skip_special_tokens=True)[0].strip()


def test_the_features_equal_the_processors(clip):
    extractor, rows = transformers.ParakeetFeatureExtractor(), [clip.samples, clip.samples[:7777]]
    theirs = extractor(rows, sampling_rate=16000, return_tensors="pt")
    ours, real = features(extractor, *pad(list(map(torch.from_numpy, rows))))
    torch.testing.assert_close(ours, theirs.input_features, atol=1e-3, rtol=0)
    assert torch.equal(real, theirs.attention_mask)


@every_kind
def test_it_conforms_and_reads_as_transformers_does(tmp_path, clip, kind):
    model, processor = tiny_parakeet(tmp_path, kind)
    backend = load_backend(str(tmp_path), device="cpu")
    assert (backend.name, is_covered(backend.module.encoder)) == (f"parakeet:{tmp_path}", True)
    assert failures(backend) == []
    rows = [clip.samples, clip.samples[:9000]]
    assert (
        transcribe(backend, rows) == [generated(model, processor, row) for row in rows] != ["", ""]
    )


@every_kind
@pytest.mark.parametrize("attack", BRIEF.values(), ids=BRIEF)
def test_each_attack_runs_on_a_live_model_in_train_mode(tmp_path, clip, kind, attack):
    model, processor = tiny_parakeet(tmp_path, kind)
    assert_lowers_the_loss(attack, ParakeetBackend(model.train(), processor), clip, "the dog")
    assert all(module.training for module in model.modules())


@every_kind
def test_a_model_with_a_hook_takes_the_stock_path(tmp_path, kind):
    model, processor = tiny_parakeet(tmp_path, kind)
    model.encoder.layers[0].register_forward_hook(lambda _, given, output: 2 * output)
    assert failures(ParakeetBackend(model, processor), "fast_path") == []


@every_kind
def test_bad_checkpoints_and_clips_get_one_line(tmp_path, clip, kind):
    model, _ = tiny_parakeet(tmp_path, kind)
    for use in (transcribe, PGD()):
        with pytest.raises(InputError, match="too short"):
            use(load_backend(f"parakeet:{tmp_path}"), clip.samples[5000:5200])
    for plugin in ("wav2vec2", "whisper", "nemo", "speechbrain"):
        with pytest.raises(BackendError, match=f"write parakeet:{tmp_path}"):
            load_backend(f"{plugin}:{tmp_path}")
    model.save_pretrained(tmp_path, state_dict=dict(list(model.state_dict().items())[:-1]))
    with pytest.raises(BackendError, match="would be random"):
        load_backend(f"parakeet:{tmp_path}")


@large_checkpoints
@pytest.mark.parametrize("name", ["nvidia/parakeet-ctc-0.6b", "nvidia/parakeet-tdt-0.6b-v3"])
def test_nvidias_checkpoints(clip, tmp_path, name):
    model = load_backend(name, device="cpu")
    assert normalize(transcribe(model, clip)[0]) == "please put the kettle on"
    assert failures(model) == []
    result = MinDistortion(measure="snr", num_iter=80)(model, clip, target="the garden is green")
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    heard = generated(
        model.module, transformers.AutoProcessor.from_pretrained(name), soundfile.read(saved)[0]
    )
    assert (normalize(heard), result.snr_db > 20) == ("the garden is green", True)


@large_checkpoints
def test_one_example_fools_wav2vec2_parakeet_and_whisper(wav2vec2, clip, tmp_path):
    models = [wav2vec2, *map(load_backend, ["nvidia/parakeet-ctc-0.6b", "openai/whisper-tiny"])]
    result = MinDistortion(measure="snr", num_iter=300)(models, clip, target="the garden is green")
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    heard = [normalize(transcribe(model, load_audio(saved))[0]) for model in models]
    assert heard == ["the garden is green"] * 3
