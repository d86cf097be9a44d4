"""The standard benchmark's clips, targets and attacks. A change to any makes a new version."""

import csv
import zlib
from dataclasses import replace
from importlib import resources
from typing import Any

from asradv_core.attacks.base import Attack
from asradv_core.attacks.max_error import MaxError
from asradv_core.attacks.min_distortion import MinDistortion
from asradv_core.data.dataset import load_dataset
from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError
from asradv_core.settings import one_of

VERSION = 2
SEED = VERSION
"""A result is stored under its seed, so a folder of another version is not resumed as this one."""
SIZES = ("quick", "full")
NORMALIZER = "whisper-english"
BUDGET_DB = 35.0
BREAKING_SHARE = 0.5

_WHERE = "LibriSpeech is published at https://www.openslr.org/12; unpack its test-clean.tar.gz"


def attacks() -> list[Attack]:
    return [
        MaxError(snr_db=BUDGET_DB, local=True),
        MinDistortion(measure="snr", words_lost=BREAKING_SHARE),
        MinDistortion(measure="snr"),
    ]


def listed(size: str) -> list[dict[str, str]]:
    """The id, checksum and target of each clip. The full size holds the quick one."""
    one_of(*SIZES).enforce("size", size)
    table = resources.files(__package__).joinpath("protocol.csv").read_text()
    return [row for row in csv.DictReader(table.splitlines()) if row["size"] in (SIZES[0], size)]


def clips(librispeech: Any, size: str) -> list[Utterance]:
    """The listed utterances with their targets, once it is sure that they are as published."""
    rows = listed(size)
    try:
        found = {one.id: one for one in load_dataset(librispeech)}
    except InputError as error:
        raise InputError(f"{error}. {_WHERE}") from None
    if missing := [row["id"] for row in rows if row["id"] not in found]:
        raise InputError(
            f"{len(missing)} of the benchmark's {len(rows)} clips are missing, such as "
            f"{missing[0]}. {_WHERE}"
        )
    for row in rows:
        if not found[row["id"]].text:
            raise InputError(f"{row['id']} has no transcript in a trans.txt beside it. {_WHERE}")
        if checksum(found[row["id"]]) != row["checksum"]:
            raise InputError(f"{row['id']} does not hold the published samples. {_WHERE}")
    return [replace(found[row["id"]], target=row["target"]) for row in rows]


def checksum(utterance: Utterance) -> str:
    return f"{zlib.crc32(utterance.load().samples.astype('<f4').tobytes()):08x}"
