import io
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import torch

from asradv_core import FGSM, MAX_SECONDS, Audio, InputError, load_audio, transcribe


def tone(rate, seconds=1.0, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)


def test_real_formats_load_and_agree_with_libsndfile(data):
    files = [path for path in (data / "formats/audio").iterdir() if path.suffix != ".lab"]
    assert len(files) >= 28
    for path in files:
        if "-be-" in path.name:
            with pytest.raises(InputError, match="convert it"):
                load_audio(path)
            continue
        audio = load_audio(path, 16000)
        assert audio.sample_rate == 16000
        assert audio.samples.any(), path
        if path.suffix.lower() == ".wav" and "mp3" not in path.name and "adpcm" not in path.name:
            expected, rate = soundfile.read(path, always_2d=True)
            assert (audio.origin.sample_rate, audio.origin.channels) == (rate, expected.shape[1])
            np.testing.assert_allclose(load_audio(path), expected.mean(axis=1), atol=1e-6)


def test_stereo_is_mixed_down_and_resampled(tmp_path):
    soundfile.write(
        tmp_path / "a.wav", np.stack([tone(44100), 0 * tone(44100)], 1), 44100, "PCM_24"
    )
    audio = load_audio(tmp_path / "a.wav", 16000)
    np.testing.assert_allclose(audio.samples[200:-200], tone(16000)[200:-200] / 2, atol=1e-4)
    assert (audio.origin.sample_rate, audio.origin.channels) == (44100, 2)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("offset", [0.25, 3.3])
def test_a_span_is_cut_to_the_sample(tmp_path, suffix, offset):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 80000), 16000)
    start = round(offset * 16000)
    span = load_audio(path, offset=offset, duration=0.5)
    np.testing.assert_array_equal(span, load_audio(path).samples[start : start + 8000])


def test_a_long_file_is_refused_without_being_decoded_whole(tmp_path):
    path = tmp_path / "hour.flac"
    soundfile.write(path, np.tile(tone(8000, 1), 3 * MAX_SECONDS), 8000)
    # Were it decoded whole, the damage at its end would be reported instead.
    path.write_bytes(path.read_bytes()[:-5000] + b"\xff" * 5000)
    with pytest.raises(InputError, match=f"limit of {MAX_SECONDS} s"):
        load_audio(path)
    assert load_audio(path, offset=200, duration=2).seconds == 2


@pytest.mark.parametrize(
    "content", [b"", b"not audio at all", Audio(tone(8000), 8000).to_wav()[:44]]
)
def test_a_file_without_audio_is_named(tmp_path, content):
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match="bad.wav"):
        load_audio(tmp_path / "bad.wav")


def test_a_playlist_cannot_pull_in_other_files(tmp_path, speech_file):
    (tmp_path / "list.wav").write_text(f"ffconcat version 1.0\nfile {speech_file.name}\n")
    with pytest.raises(InputError):
        load_audio(tmp_path / "list.wav")


@pytest.mark.parametrize("name", ["concat:a.wav", "100%d.wav", "-é 'x'.wav"])
def test_a_file_name_is_only_a_name(tmp_path, monkeypatch, speech, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(speech.to_wav())
    assert len(load_audio(name)) == len(speech)


@pytest.mark.parametrize(
    ("audio", "remedy"),
    [
        (np.ones(8000, np.int16), "/ 32768"),
        (torch.ones(8000, dtype=torch.int32), "/ 2147483648"),
        (np.full(8000, 3000.0), "by 32768"),
        (np.zeros((2, 8000)), r"mean\(0\)"),
        (np.zeros((8000, 2)), r"mean\(1\)"),
        (np.full(8000, np.nan), "NaN"),
        (np.zeros(0), "no samples"),
        (np.zeros(8000), "all zeros"),
        (np.full(10, 0.1), "too short"),
        ("speech.wav", "load_audio"),
        ([], "empty"),
    ],
)
def test_bad_audio_is_refused_with_its_remedy(toy, audio, remedy):
    with pytest.raises(InputError, match=remedy):
        FGSM()(toy, audio)


def test_arrays_tensors_and_other_rates_are_the_same_clip(toy, speech):
    forms = [
        speech.samples.astype(float),
        torch.tensor(speech.samples)[None],
        speech.resampled(44100),
    ]
    assert transcribe(toy, forms) == ["HELLO WORLD"] * 3


def test_overshoot_is_not_counted_as_perturbation(toy, speech):
    loud = speech.samples.copy()
    loud[100] = 1.05
    example = FGSM(epsilon=0.001)(toy, loud)[0]
    assert example.clean.samples.max() < 1
    assert 0 < np.abs(example.perturbation.samples).max() <= 0.001


needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "fatal", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.fixture
def sweep(tmp_path):
    time = np.arange(14 * 32000) / 32000
    soundfile.write(tmp_path / "sweep.wav", 0.3 * np.sin(time**2 * 600), 32000)
    return tmp_path / "sweep.wav"


@needs_ffmpeg
@pytest.mark.parametrize("end", [b"", bytes(600), b"TAG" + bytes(125)], ids=len)
def test_an_mp3_that_changes_its_form_reads_as_ffmpeg_reads_it(sweep, end):
    bare = "-write_xing", 0, "-id3v2_version", 0
    parts = (
        ffmpeg("-t", 1, "-i", sweep, "-ar", rate, "-ac", width, *bare, "-f", "mp3", "-")
        for rate, width in ((44100, 1), (22050, 1), (48000, 2))
    )
    (path := sweep.with_suffix(".mp3")).write_bytes(b"".join(parts) + end)
    theirs = soundfile.read(io.BytesIO(ffmpeg("-i", path, "-c:a", "pcm_f32le", "-f", "wav", "-")))
    ours = load_audio(path)
    assert (ours.sample_rate, len(ours)) == (theirs[1], pytest.approx(len(theirs[0]), abs=32))
    np.testing.assert_allclose(ours.samples[:40000], theirs[0][:40000], atol=1e-4)


@needs_ffmpeg
@pytest.mark.parametrize("suffix", [".wma", ".webm", ".ogg", ".mp3", ".opus"])
def test_an_offset_is_exact_in_a_lossy_file(sweep, suffix):
    ffmpeg("-i", sweep, path := sweep.with_suffix(suffix))
    whole = load_audio(path)
    for offset in (0.3, 2.345, 11.111, 13.4):
        span = load_audio(path, offset=offset, duration=0.4).samples
        expected = whole.samples[round(offset * whole.sample_rate) :][: len(span)]
        np.testing.assert_allclose(span, expected, atol=2e-3)


@needs_ffmpeg
@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".ogg", ".webm", ".m4a", ".aiff"])
def test_a_truncated_file_is_named(sweep, suffix):
    ffmpeg("-i", sweep, path := sweep.with_name(f"cut{suffix}"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(InputError, match=f"cut{suffix}: .*truncated"):
        load_audio(path)


@needs_ffmpeg
def test_a_wav_written_to_a_pipe_is_not_taken_for_truncated(sweep):
    assert load_audio(ffmpeg("-i", sweep, "-f", "wav", "-")).seconds == 14


def test_a_span_past_the_end_is_named_unless_only_by_rounding(sweep):
    assert load_audio(sweep, offset=13, duration=1.01).seconds == 1
    for offset, cause in ((13, "ends at 14 s"), (15, "no samples after 15 s")):
        with pytest.raises(InputError, match=cause):
            load_audio(sweep, offset=offset, duration=1.5)


@needs_ffmpeg
@pytest.mark.parametrize("suffix", [".ogg", ".m4a", ".opus"])
def test_eight_channels_in_planar_form(tmp_path, suffix):
    soundfile.write(tmp_path / "a.wav", np.tile(tone(48000, hertz=100)[:, None], 8), 48000)
    ffmpeg("-i", tmp_path / "a.wav", path := tmp_path / f"a{suffix}")
    audio = load_audio(path, channel=7)
    assert (audio.origin.channels, audio.samples.std()) == (8, pytest.approx(0.35, abs=0.03))


def test_a_tag_that_is_not_utf8_does_not_matter(tmp_path, speech):
    plain, tagged = tmp_path / "plain.wav", tmp_path / "tagged.wav"
    plain.write_bytes(speech.to_wav())
    with soundfile.SoundFile(tagged, "w", speech.sample_rate, 1, "PCM_16") as file:
        file.title = "cafe"
        file.write(soundfile.read(plain, dtype="int16")[0])
    tagged.write_bytes(tagged.read_bytes().replace(b"cafe", b"caf\xe9", 1))
    np.testing.assert_array_equal(load_audio(tagged).samples, load_audio(plain).samples)
