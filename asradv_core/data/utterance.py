"""One entry of a dataset, and how a record of any format becomes one."""

import hashlib
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asradv_core.audio.clip import Audio
from asradv_core.audio.files import SUFFIXES, load_audio
from asradv_core.errors import InputError
from asradv_core.toolkit.table import column_name

AUDIO_KEYS = (
    *("path", "audio_filepath", "wav", "audio", "file", "file_name", "filename", "audio_path"),
    *("file_path", "filepath", "audio_file", "wav_filename", "wav_path"),
)
_TEXT_KEYS = (
    "text",
    "wrd",
    "words",
    "sentence",
    "transcript",
    "transcription",
    "reference",
    "label",
)
_TARGET_KEYS = ("target", "target_text", "target_phrase")
_SPEAKER_KEYS = ("speaker", "speaker_id", "spk_id", "client_id")
_ID_KEYS = ("id", "utt_id", "utterance_id")
_ROOT = re.compile(r"^(\{\w+\}|\$\w+)/")
_LOWEST_RATE = 7900


@dataclass(frozen=True, slots=True)
class Utterance:
    """One row of a dataset. Its audio is read only when `load` is called.

    Attributes:
        id: a name that no other row of the dataset has.
        audio: a path, a clip, or a function that gives one.
        text: the true transcript, or None.
        target: what an attack should make of it, or None.
        speaker: or None.
        offset: where it begins in the file, in seconds; it lasts for `duration`, or to the end.
        channel: the file's channel to take, or None to mix them down.
    """

    id: str
    audio: str | Audio | Callable[[], Audio]
    text: str | None = None
    target: str | None = None
    speaker: str | None = None
    offset: float = 0.0
    duration: float | None = None
    in_samples: bool = False
    """`offset` and `duration` count the file's samples, not seconds."""
    channel: int | None = None

    def load(self) -> Audio:
        """Read the clip, at its own sample rate."""
        if not isinstance(self.audio, str):
            return self.audio if isinstance(self.audio, Audio) else self.audio()
        if not self.audio:
            raise InputError(f"{self.id}: its row names no audio file; fill it in")
        unit = load_audio(self.audio, duration=0.01).sample_rate if self.in_samples else 1
        duration = self.duration and self.duration / unit
        return load_audio(
            self.audio, offset=self.offset / unit, duration=duration, channel=self.channel
        )

    def audio_digest(self, of_file: Callable[[str], str]) -> str | None:
        """Of all of its audio, without decoding a file. None if that cannot be read."""
        try:
            if isinstance(self.audio, str):
                span = float(self.offset), self.duration and float(self.duration), self.in_samples
                return f"{of_file(self.audio)} {span} {self.channel}"
            clip = self.load()
            return f"{hashlib.sha256(clip.samples.tobytes()).hexdigest()} {clip.sample_rate}"
        except (OSError, ValueError):
            return None


def from_record(given: Mapping[Any, Any], folder: Path) -> Utterance:
    """A row of NeMo, SpeechBrain, Common Voice, Hugging Face or a spreadsheet."""
    record = {column_name(str(key)): value for key, value in given.items()}
    found = [record[key] for key in ("audio", *AUDIO_KEYS) if key in record]
    if not found:
        raise InputError(
            f"it has none of {', '.join(AUDIO_KEYS[:4])}; name the audio in one of them"
        )
    audio = found[0]
    if isinstance(audio, Mapping) and "file" in audio:
        record, audio = record | dict(audio), audio["file"]
    elif isinstance(audio, Mapping) and "array" not in audio:
        audio = audio.get("bytes") or audio.get("path")

    source: str | Callable[[], Audio]
    if isinstance(audio, str | os.PathLike | None):
        source = locate(os.fspath(audio), folder) if audio else ""
        name = Path(source).stem or "clip"
    else:
        source, name = (
            _in_memory(audio, record.get("sampling_rate", record.get("sample_rate"))),
            "clip",
        )
    target = _text(record, _TARGET_KEYS)
    # In SpeechBrain's enhancement data a target is a file.
    target = None if target and target.lower().endswith(SUFFIXES) else target
    texts = _text(record, _TEXT_KEYS), target, _text(record, _SPEAKER_KEYS)
    return Utterance(_text(record, _ID_KEYS) or name, source, *texts, *_span(record))


def locate(name: str, folder: Path) -> str:
    """Beside the manifest, in Common Voice's clips/, or from the working directory."""
    name = os.path.expanduser(_ROOT.sub("", name))
    places = (
        os.path.join(base, spelling)
        for spelling in (name, name.replace("\\", "/"))
        for base in (folder, folder / "clips", "")
    )
    return next((place for place in places if os.path.isfile(place)), os.path.join(folder, name))


def seconds(value: Any, name: str) -> float:
    try:
        # A time has no thousands to separate, so a comma is a decimal one.
        number = float(str(value).replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"{name} must be a number, zero or more, not {value!r}")
    return number


def _in_memory(audio: Any, sample_rate: Any) -> Callable[[], Audio]:
    if isinstance(audio, Audio):
        return lambda: audio
    if isinstance(audio, bytes):
        return lambda: load_audio(audio)
    if isinstance(audio, Mapping) or hasattr(audio, "get_all_samples"):
        return lambda: Audio(audio["array"], audio["sampling_rate"])
    if sample_rate is None:
        raise InputError("its samples have no rate; give Audio(samples, rate), or a sample_rate")
    return lambda: Audio(audio, sample_rate)


def _text(record: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    # pandas writes an empty cell as NaN, which alone differs from itself.
    values = (record.get(key) for key in keys)
    return next((str(v) for v in values if v is not None and v == v and str(v).strip()), None)


def _span(record: Mapping[str, Any]) -> tuple[float, float | None, bool]:
    def number(key: str) -> float | None:
        return None if _text(record, (key,)) is None else seconds(record[key], key)

    if (offset := number("offset")) is not None:
        return offset, number("duration") or None, False
    start, stop, end = number("start") or 0.0, number("stop"), number("end")
    if (last := stop or end) is None:
        return start, None, False
    if last <= start:
        raise InputError(f"it ends at {last:g}, before its start at {start:g}; mend the times")
    # SpeechBrain's start and stop count samples. No clip is that many seconds long.
    in_samples = stop is not None and last - start >= 1000
    # Far too few for the row's duration: these columns are not about this audio.
    if in_samples and not start and last < _LOWEST_RATE * (number("duration") or 0):
        return 0.0, None, False
    return start, last - start, in_samples
