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
TRANSFER = """1188-133604-0042 121-121726-0013 1284-1180-0016 1580-141083-0011 1580-141083-0018
1995-1837-0005 237-126133-0020 237-134493-0010 4446-2271-0007 4446-2271-0015
4446-2273-0030 4446-2275-0011 4992-41806-0010 5142-33396-0047 61-70968-0044
6829-68771-0031 7176-88083-0015 7176-92135-0037 8555-284449-0005 8555-292519-0015"""


def clip(librispeech: Path, name: str) -> Audio:
    path = next(librispeech.rglob(f"{name}.flac"), None)
    if path is None:
        raise SystemExit(f"{librispeech} has no {name}.flac; give a folder that holds test-clean")
    return load_audio(path)
