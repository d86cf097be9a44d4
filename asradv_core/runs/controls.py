"""What a model hears beside an example and its clean clip. None of it is stored as audio."""

import numpy as np

from asradv_core.audio.clip import MAX_SECONDS, Audio
from asradv_core.runs.folder import Record

MARK = " + "
"""Parts a file's path from what was done to it. No path of a run holds it."""

NOISE_AT = "noise at "

_DELAY_SECONDS, _SILENCE_SECONDS = 0.001, 0.25


def to_hear(record: Record, has_controls: bool) -> dict[str, str]:
    """For a victim, the name of each kind of audio. Examples as loud share their noise."""
    clean, audio, level = record["clean_audio"], record["audio"], record["snr_db"]
    noise = clean if level is None else f"{clean}{MARK}{NOISE_AT}{level:.1f}"
    controls = {kind: f"{audio}{MARK}{kind}" for kind in ("scrambled", "alone") if has_controls}
    return {"clean": clean, "adversarial": audio, "noise": noise, **controls}


def scrambled(delta: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """With its spectrum's magnitudes and random phases: as loud and as coloured, but aimless."""
    bins = np.fft.rfft(delta)
    turns = np.exp(2j * np.pi * generator.random(len(bins)))
    # The first bin, and an even length's last, have no phase to turn.
    turns[0], turns[(len(delta) + 1) // 2 :] = 1, 1
    return np.fft.irfft(bins * turns, len(delta)).astype(np.float32)


def disturbed(audio: Audio) -> dict[str, Audio]:
    """Two changes that no listener would notice."""
    rate = audio.sample_rate
    pads = {
        "delayed": (round(_DELAY_SECONDS * rate), 0),
        "padded": (0, round(_SILENCE_SECONDS * rate)),
    }
    return {
        kind: Audio(np.pad(audio.samples, pad)[: MAX_SECONDS * rate], rate)
        for kind, pad in pads.items()
    }
