"""One entry of a dataset."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from asradv_core.audio.clip import Audio
from asradv_core.audio.decoding import SLACK_SECONDS
from asradv_core.audio.files import read_clip
from asradv_core.errors import InputError

_ROOT = re.compile(r"^(\{\w+\}|\$\w+)/")
_DO_NOT_SCORE = "ignore_time_segment_in_scoring"


@dataclass(frozen=True, slots=True)
class Utterance:
    """One row of a dataset. Its audio is read only when `load` is called.

    Attributes:
        id: a name that no other row of the dataset has.
        audio: a path, a file's bytes, a clip, or a function that gives one.
        text: the true transcript, or None if it is unknown. "" says that nothing is spoken.
        target: what an attack should make of it, or None.
        speaker: or None.
        offset: where it begins in the file, in seconds; it lasts for `duration`, or to the end.
        channel: the file's channel to take, counted from 0; a side of a call, "A" or "B"; or None
            to mix them down.
        dataset: the name of the folder or manifest that listed it.
        read_as: in words, where its parts came from.
    """

    id: str
    audio: str | bytes | Audio | Callable[[], Audio]
    text: str | None = None
    target: str | None = None
    speaker: str | None = None
    offset: float = 0.0
    duration: float | None = None
    in_samples: bool = False
    """`offset` and `duration` count the file's samples, not seconds."""
    channel: int | str | None = None
    slack: float = field(default=SLACK_SECONDS, compare=False, repr=False)
    """How far past the file's end its format lets a span reach."""
    dataset: str = field(default="", compare=False, repr=False)
    read_as: str = field(default="", compare=False, repr=False)

    @property
    def is_scored(self) -> bool:
        """False for a stretch that TED-LIUM or NIST marks as not to be scored."""
        return (self.text or "").strip().lower() != _DO_NOT_SCORE

    def load(self) -> Audio:
        """Read the clip, at its own sample rate."""
        if isinstance(self.audio, str | bytes):
            if not self.audio:
                raise InputError(f"{self.id}: its row names no audio file; fill it in")
            unit = read_clip(self.audio, 0, 0.01, None).sample_rate if self.in_samples else 1
            duration = self.duration and self.duration / unit
            return read_clip(self.audio, self.offset / unit, duration, self.channel, self.slack)
        clip = self.audio if isinstance(self.audio, Audio) else self.audio()
        if not self.offset and self.duration is None:
            return clip
        span = (self.offset, self.duration or 0)
        first, count = (round(time * (1 if self.in_samples else clip.sample_rate)) for time in span)
        if first + count > len(clip) + self.slack * clip.sample_rate or first >= len(clip):
            raise InputError(
                f"{self.id}: its span ends past its {clip.seconds:g} s of audio; if that is cut "
                "already, leave the times out with --column start= --column end="
            )
        return Audio(clip.samples[first:][: count or None], clip.sample_rate, clip.origin)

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


def locate(name: str, folder: Path) -> str:
    """Beside the manifest, in Common Voice's clips/, or from the working directory."""
    name = _ROOT.sub("", name)
    name = name if "\0" in name else os.path.expanduser(name)
    places = (
        os.path.join(base, spelling)
        for spelling in (name, name.replace("\\", "/"))
        for base in (folder, folder / "clips", "")
    )
    return next((place for place in places if os.path.isfile(place)), os.path.join(folder, name))


def never_run(what: str, kind: str = "piped command") -> InputError:
    return InputError(
        f"{what} is a {kind}, which is never run or fetched; list audio files instead"
    )
