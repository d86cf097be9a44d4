"""Real codecs, through PyAV. Each round trip goes through a file in memory, as ffmpeg's would.

The container records the codec's delay, so the decoder takes it off again.
"""

import io
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor

from asradv_core.audio.clip import Samples, resample
from asradv_core.channels.base import Draw, Opaque
from asradv_core.channels.effects import BandPass
from asradv_core.errors import SettingError, first_line
from asradv_core.settings import UNIT, one_of, setting, whole_between

_TELEPHONE_RATE = 8000
_LONGEST_FRAME = 1152


def round_trip(
    samples: Samples, rate: int, encoder: str, container: str, kbps: int | None
) -> Samples:
    """16-bit audio in and out, at a sample rate that the encoder has."""
    import av

    file = io.BytesIO()
    pcm = (samples / UNIT).round().clip(-32768, 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    try:
        with av.open(file, "w", format=container) as output:
            stream: Any = output.add_stream(encoder, rate=rate, layout="mono")
            if kbps:
                stream.codec_context.bit_rate = 1000 * kbps
            packets = [*stream.encode(frame), *stream.encode(None)]
            delay = -packets[0].pts
            output.mux(packets)
        file.seek(0)
        to_pcm = av.AudioResampler(format="s16", layout="mono", rate=rate)
        with av.open(file, "r") as coded:
            frames = [*coded.decode(audio=0), None]
            declared = round((coded.start_time or 0) * rate / av.time_base)
        blocks = [new.to_ndarray()[0] for old in frames for new in to_pcm.resample(old)]
    except (av.FFmpegError, ValueError) as error:
        raise SettingError(
            f"{encoder} cannot code {rate} Hz audio at {kbps} kbit/s ({first_line(error)}); "
            "choose another bit rate or codec"
        ) from None
    # Under 32 kHz, FFmpeg's MP3 header may declare only a part of the encoder's delay.
    late = delay - declared if container == "mp3" else 0
    return np.concatenate([*blocks, pcm[:0]])[late:][: len(samples)].astype(np.float32) * UNIT


@dataclass(frozen=True)
class _Lossy(Opaque):
    """Builds of one encoder round differently, and an example should not hang on one's luck.

    So an attack meets the codec's frames at a random offset. Judging is on the plain round trip.
    """

    is_random = True
    kbps: int = setting(64, "kbit/s", whole_between(6, 320))
    _encoder: ClassVar[str]
    _container: ClassVar[str]

    def process(self, samples: Samples, sample_rate: int, draw: Draw) -> Samples:
        import av

        rates = sorted(av.Codec(self._encoder, "w").audio_rates or [sample_rate])
        rate = next((rate for rate in rates if rate >= sample_rate), rates[-1])
        self._require_bit_rate(rate)
        offset = int(draw.generator().integers(_LONGEST_FRAME)) if draw.side == "attack" else 0
        there = np.pad(resample(samples, sample_rate, rate), (offset, 0))
        coded = round_trip(there, rate, self._encoder, self._container, self.kbps)
        return resample(coded[offset:], rate, sample_rate)

    def outcomes(self, sample_rate: int) -> float:
        return 1

    def _require_bit_rate(self, rate: int) -> None:
        """For an encoder that would silently use another."""


@dataclass(frozen=True)
class MP3(_Lossy):
    """A round trip through MP3, by LAME at a constant bit rate.

    The codec's delay is removed. An attack passes its gradient through it unchanged.
    """

    _encoder, _container = "libmp3lame", "mp3"

    def _require_bit_rate(self, rate: int) -> None:
        allowed = [*range(8, 65, 8), *range(80, 161, 16)]
        if rate < 16000:
            allowed = allowed[:8]
        elif rate >= 32000:
            allowed = [*allowed[3:12], 160, 192, 224, 256, 320]
        one_of(*allowed).enforce(f"MP3's kbps at {rate} Hz", self.kbps)


@dataclass(frozen=True)
class Opus(_Lossy):
    """A round trip through Opus, by libopus.

    The codec's delay is removed. An attack passes its gradient through it unchanged.
    """

    kbps: int = setting(24, "kbit/s", whole_between(6, 256))
    _encoder, _container = "libopus", "ogg"


@dataclass(frozen=True)
class AAC(_Lossy):
    """A round trip through AAC-LC, by FFmpeg's own encoder.

    The codec's delay is removed. An attack passes its gradient through it unchanged.
    """

    _encoder, _container = "aac", "mp4"

    def _require_bit_rate(self, rate: int) -> None:
        whole_between(6, 6 * rate // 1000).enforce(f"AAC's kbps at {rate} Hz", self.kbps)


@dataclass(frozen=True)
class Telephone(Opaque):
    """A telephone line: 300 to 3400 Hz, then the G.711 codec at 8 kHz.

    An attack's gradient is that of the filter.
    """

    law: Literal["mu", "a"] = setting("mu", "mu or a", one_of("mu", "a"))

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        # The filter has a true gradient, which keeps an attack out of the bands that are lost.
        return super().transform(BandPass().transform(signal, sample_rate, draw), sample_rate, draw)

    def process(self, samples: Samples, sample_rate: int, draw: Draw) -> Samples:
        narrow = resample(samples, sample_rate, _TELEPHONE_RATE)
        coded = round_trip(narrow, _TELEPHONE_RATE, f"pcm_{self.law}law", "wav", None)
        return resample(coded, _TELEPHONE_RATE, sample_rate)
