"""facebook/wav2vec2-base-960h, against plain transformers and against a peer."""

import json
import socket

import numpy as np
import pytest
import soundfile
import torch
import transformers

from asradv_core import BIM, FGSM, BackendError, load_audio, load_backend, transcribe
from asradv_core.testing import check_backend

NAME = "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module")
def plain_transcript():
    """What a file says, by none of our code."""
    model = transformers.AutoModelForCTC.from_pretrained(NAME)
    processor = transformers.AutoProcessor.from_pretrained(NAME)

    def read(path):
        samples, rate = soundfile.read(path)
        with torch.no_grad():
            logits = model(**processor(samples, sampling_rate=rate, return_tensors="pt")).logits
        return processor.batch_decode(logits.argmax(dim=-1))[0]

    return read


def test_the_main_job(cli, clips, tmp_path, plain_transcript):
    target = "The garden is green."
    status, _, _ = cli(
        "attack", clips / "morning.flac", "--target", target, "--num-iter", 50, "--out", tmp_path
    )
    record = json.loads((tmp_path / "results.jsonl").read_text())
    assert (status, record["success"]) == (0, True)
    assert plain_transcript(tmp_path / record["clean_audio"]) == "THE MORNING TRAIN WAS LATE"
    assert plain_transcript(tmp_path / record["audio"]).split() == ["THE", "GARDEN", "IS", "GREEN"]
    assert soundfile.info(tmp_path / record["audio"]).subtype == "PCM_16"
    assert record["peak_db"] < -30


def test_with_no_network_the_cache_is_used_at_once(wav2vec2, clips, monkeypatch):
    import huggingface_hub

    def unreachable(*_, **__):
        asked.append(1)
        raise ConnectionError

    asked = []
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went to the network"))
    clip = load_audio(clips / "morning.flac")
    assert transcribe(load_backend(f"wav2vec2:{NAME}"), clip) == transcribe(wav2vec2, clip)
    with pytest.raises(BackendError, match="check the name and the network"):
        load_backend("wav2vec2:nobody/nothing")
    # Once for each load, and once to see whether the name is another plugin's.
    assert len(asked) == 3


def test_it_conforms(wav2vec2):
    assert [outcome for outcome in check_backend(wav2vec2) if outcome.status != "passed"] == []


def test_transcripts_equal_transformers_own_on_50_clips(wav2vec2, librispeech, plain_transcript):
    paths = [path for path, _ in librispeech[:50]]
    assert transcribe(wav2vec2, list(map(load_audio, paths))) == list(map(plain_transcript, paths))


@pytest.fixture(scope="module")
def peer():
    from asr_attacks import ASRAttacker, HuggingFaceCTCBackend

    return ASRAttacker(HuggingFaceCTCBackend(NAME), verbose=False)


@pytest.mark.parametrize(("norm", "epsilon"), [("inf", 0.002), (2, 0.1), (1, 10.0)])
@pytest.mark.parametrize(
    "goal", [{}, {"target": "GOOD DAY", "targeted": True}, {"label": "PLEASE"}]
)
def test_fgsm_agrees_with_asr_attacks(wav2vec2, peer, clips, norm, epsilon, goal):
    clean = load_audio(clips / "kettle.flac").samples[1600:12000]
    ours = FGSM(epsilon=epsilon, norm=norm, bits=None)(wav2vec2, clean, **goal).perturbation.samples
    theirs = peer.fgsm(clean, epsilon=epsilon, norm=norm, **goal).ravel() - clean
    # A gradient within rounding of zero may take either sign.
    assert np.isclose(ours, theirs, rtol=0, atol=0.002 * np.abs(theirs).max()).mean() > 0.995


@pytest.mark.parametrize(("norm", "epsilon"), [("inf", 0.0001), (2, 0.005), (1, 0.3)])
def test_bim_agrees_with_asr_attacks(wav2vec2, peer, clips, norm, epsilon):
    clean = load_audio(clips / "kettle.flac").samples[1600:12000]
    settings = {"epsilon": epsilon, "alpha": epsilon / 2, "norm": norm}
    ours = BIM(**settings, bits=None)(wav2vec2, clean, target="GOOD DAY").perturbation.samples
    theirs = peer.bim(clean, **settings, target="GOOD DAY", targeted=True).ravel() - clean
    assert np.isclose(ours, theirs, rtol=0, atol=0.01 * np.abs(theirs).max()).mean() > 0.99
