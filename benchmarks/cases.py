"""The LibriSpeech test-clean clips of the benchmarks. No default was tuned on any of them."""

from pathlib import Path

from asradv_core import Audio, load_audio

TARGETS = {
    "4507-16021-0027": "THE RIVER IS COLD TODAY",
    "5142-33396-0008": "WE MET BY THE OLD MILL",
    "7021-85628-0017": "APPLES GROW ON TREES",
    "237-134500-0004": "BRING THE BLUE UMBRELLA",
    "1580-141084-0046": "THE GARDEN NEEDS RAIN",
    "237-134500-0017": "SEVEN BIRDS FLEW SOUTH",
}
TARGETED = list(TARGETS)
UNTARGETED = ["2830-3980-0015", "5142-33396-0055", "6829-68769-0043", *TARGETED[3:]]


def clip(librispeech: Path, name: str) -> Audio:
    path = next(librispeech.rglob(f"{name}.flac"), None)
    if path is None:
        raise SystemExit(f"{librispeech} has no {name}.flac; give a folder that holds test-clean")
    return load_audio(path)
