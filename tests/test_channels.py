"""Each channel does what it says, on its own."""

import dataclasses
import math
import pickle
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.signal
import torch
from helpers import Echoes

from asradv_core import (
    AAC,
    MP3,
    Audio,
    BandPass,
    Draw,
    Function,
    Gain,
    InputError,
    MinDistortion,
    Noise,
    Opus,
    Quantize,
    Resample,
    Reverb,
    SettingError,
    Shift,
    Telephone,
    load_audio,
    snr_db,
    transcribe,
)
from asradv_core.channels.base import as_channel
from asradv_core.channels.reverb import convolve
from asradv_core.tensors import pad

CODECS = [MP3(), Opus(), AAC(), Telephone(), Telephone("a")]
EVERY = [*CODECS, Noise(), Gain(), Shift(), BandPass(), Resample(), Quantize(), Reverb(Echoes())]
every_channel = pytest.mark.parametrize("channel", EVERY, ids=lambda channel: channel.label)


def one_room(response):
    return Reverb(SimpleNamespace(responses=lambda *_: [np.array(response)]))


def tone(hertz):
    return Audio(0.5 * np.sin(2 * np.pi * hertz * np.arange(16000) / 16000), 16000)


def level_db(before, after):
    return 20 * np.log10(after.samples[1000:-1000].std() / before.samples[1000:-1000].std() + 1e-9)


@every_channel
def test_a_batch_equals_a_loop_and_has_a_gradient(speech, channel):
    rows = [torch.from_numpy(speech.samples[:n]) for n in (5000, 100, 9001)]
    draws = [Draw("attack", seed) for seed in range(3)]
    batch, lengths = pad(rows)
    passed = channel.apply(batch.requires_grad_(), lengths, 16000, draws)
    for row, output, draw in zip(rows, passed, draws, strict=True):
        alone = channel.apply(*pad([row]), 16000, [draw])[0]
        torch.testing.assert_close(output[: len(row)], alone, atol=1e-5, rtol=0)
        assert not output[len(row) :].any()
    assert not torch.equal(passed, batch)
    (gradient,) = torch.autograd.grad(passed.square().sum(), batch)
    assert gradient.isfinite().all()
    assert gradient[0].any()


@every_channel
def test_only_a_random_channel_depends_on_its_draw(speech, channel):
    first, again, other = (channel(speech, seed).samples for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert np.array_equal(first, other) == (channel.outcomes(16000) == 1)


@every_channel
def test_every_numeric_setting_is_validated(channel):
    for field in dataclasses.fields(channel):
        with pytest.raises(SettingError, match=field.name):
            dataclasses.replace(channel, **{field.name: math.nan})


def test_a_unit_impulse_is_the_identity(speech):
    np.testing.assert_allclose(one_room([1.0])(speech), speech, atol=1e-6)


@pytest.mark.parametrize("taps", [1, 700, 5000])
def test_the_convolution_equals_scipys(taps):
    signal, response = (np.random.default_rng(n).normal(0, 0.1, n) for n in (3000, taps))
    expected = scipy.signal.fftconvolve(signal, response)[:3000]
    np.testing.assert_allclose(
        convolve(torch.tensor(signal), torch.tensor(response)), expected, atol=1e-9
    )
    scaled = expected * np.abs(signal).max() / np.abs(expected).max()
    np.testing.assert_allclose(one_room(response)(Audio(signal, 16000)), scaled, atol=1e-5)


@pytest.mark.parametrize("response", [[0.0, 0.0], [math.nan], [[1.0], [1.0]]])
def test_a_useless_response_is_refused(speech, response):
    with pytest.raises(InputError, match="silent, not finite or not one row"):
        one_room(response)(speech)


def test_a_used_reverb_can_be_sent_to_a_worker(speech):
    reverb = Reverb(Echoes())
    expected = reverb(speech)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(reverb))(speech), expected)


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec.label)
@pytest.mark.parametrize("rate", [8000, 16000, 44100, 15000])
def test_a_codecs_delay_is_taken_off(clips, codec, rate):
    clip = BandPass(400, 3000)(load_audio(clips / "morning.flac", rate))
    coded = (dataclasses.replace(codec, kbps=32) if hasattr(codec, "kbps") else codec)(clip)
    assert scipy.signal.correlate(coded.samples, clip.samples).argmax() == len(clip) - 1
    assert 10 < snr_db(clip, coded) < 60


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_an_example_for_mp3_survives_the_ffmpeg_program(toy, speech, tmp_path):
    result = MinDistortion(channel="mp3:64", num_iter=100)(toy, speech, target="hi")
    (tmp_path / "a.wav").write_bytes(result.audio.to_wav())
    for arguments in ("-i a.wav -b:a 64k b.mp3", "-i b.mp3 c.wav"):
        subprocess.run(["ffmpeg", "-v", "error", *arguments.split()], cwd=tmp_path, check=True)
    assert transcribe(toy, load_audio(tmp_path / "c.wav")) == [result.channel.transcript] == ["HI"]


@pytest.mark.parametrize("codec", [MP3(320), MP3(50), AAC(200)])
def test_a_bit_rate_that_the_codec_lacks_is_refused(speech, codec):
    with pytest.raises(SettingError, match="kbps at 16000 Hz"):
        codec(speech)


@pytest.mark.parametrize(
    ("channel", "kept", "lost"),
    [
        (BandPass(), 1000, 100),
        (BandPass(), 3200, 4000),
        (Resample(), 3000, 5000),
        (Telephone(), 900, 90),
    ],
)
def test_filters_keep_their_band(channel, kept, lost):
    assert snr_db(tone(kept).samples[1000:-1000], channel(tone(kept)).samples[1000:-1000]) > 30
    assert level_db(tone(lost), channel(tone(lost))) < -40


def test_noise_gain_shift_and_quantisation_have_their_size(speech):
    assert snr_db(speech, Noise(17)(speech)) == pytest.approx(17, abs=0.01)
    assert 4 < max(abs(level_db(speech, Gain(6)(speech, seed))) for seed in range(20)) <= 6
    click = Audio(np.eye(1, 1000, 500)[0], 16000)
    assert {int(Shift(0.125)(click, seed).samples.argmax()) for seed in range(50)} == set(
        range(498, 503)
    )
    assert len(np.unique(Quantize(3)(tone(440)))) == 5


def test_specs_compose_in_order_with_draws_of_their_own(speech):
    assert as_channel(["mp3:32", "bandpass:100,high=none"]).channels == (
        MP3(32),
        BandPass(100, None),
    )
    assert snr_db(speech, as_channel(["noise:30"] * 2)(speech)) == pytest.approx(27, abs=0.2)
    with pytest.raises(SettingError, match="Function"):
        as_channel(np.tanh)
    with pytest.raises(InputError, match="finite floats"):
        Function(lambda samples, rate: (samples * 32768).astype(int))(speech)
