"""Mangled manifests, tables and specs must give a result or an error of one line.

python tests/fuzz.py 1000000
"""

import contextlib
import json
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from asradv_core import AsradvError, load_dataset
from asradv_core.channels.base import as_channel
from asradv_core.cli.common import ensemble
from asradv_core.plugins.specs import Spec
from asradv_core.testing import toy_speech

SOURCE = {"type": "file", "channels": [0], "source": "a.wav"}
RECORDING = {"id": "r", "sources": [SOURCE], "sampling_rate": 8, "num_samples": 8, "duration": 1}
PART = {"id": "u", "recording_id": "r", "start": 0, "duration": 0.1, "channel": 0, "text": "hi"}
CUT = {"type": "MonoCut", "id": "c", "start": 0, "duration": 0.1, "channel": 0}
RECORDS = [
    {"audio_filepath": "a.wav", "offset": 0.1, "duration": 0.1, "text": "hi", "channel": 0},
    {"u": {"wav": {"file": "{root}/a.wav", "start": 0, "stop": 800}, "wrd": "hi", "spk_id": 1}},
    [{"audio": {"array": [0.1, 0.2], "sampling_rate": 8000}, "label": 3, "target": "go"}],
    CUT | {"recording": RECORDING, "supervisions": [PART]},
    RECORDING,
    PART,
]
FILES = [
    ("m.csv", 'path,text,target\na.wav,"well, then",go\n\nb.wav,two,\n'),
    ("m.csv", "My clips\nFile;Start (ms);End;Channel;truth\na.wav;10;0:01,5;B;\n"),
    ("m.csv", "ID,duration,wav,start,stop,wrd\nu,0.5,$root/a.wav,80,1200,hi\n"),
    ("m.csv", "a|One 1|one one\nb|two|\n"),
    ("m.tsv", 'client_id\tpath\tsentence\nx\ta.wav\t"Well\n'),
    ("m.tsv", "id\traw_text\tonset\toffset\na\thi\t0\t0.1\n"),
    ("k/segments", "u r 0.0 0.1 0\nv r 0 -1\n"),
    ("k/wav.scp", "r a.wav\n"),
    ("k/reco2file_and_channel", "r a A\n"),
]
SPECS = [
    "toy:a/b,family=ctc,revision=refs/pr/1+toy:c",
    "noise:30",
    "bandpass:300,high=3400",
    "shift:10",
    "gain:6",
    "quantize:8",
    "resample:8000",
    "mp3:64",
]
PIECES = [
    *",;|\t\n\r\"'{}[]:=+-./\\~$ \0\ufeffé今",
    "",
    "-1",
    "1e999",
    "nan",
    "9" * 30,
    "²",
    "null",
]
PIECES += ["path", "text", "id", "start", "stop", "duration", "channel", "audio", "file", "A"]
VALUES = [None, True, -1, 0, 1e300, float("nan"), "", "a\nb", "\0", "\ud800", [], [0, 1], {}, [{}]]


def mangled_text(text, chance):
    parts = re.findall(r"\w+|\W", text)
    for _ in range(chance.randint(1, 4)):
        place = chance.randrange(len(parts) + 1)
        parts[place : place + chance.randint(0, 2)] = [
            chance.choice(chance.choice([PIECES, parts]))
        ]
    return "".join(parts)


def mangled_value(value, chance):
    if chance.random() < 0.08:
        return chance.choice(VALUES)
    if isinstance(value, dict):
        pairs = (pair for pair in value.items() if chance.random() > 0.03)
        return {key: mangled_value(item, chance) for key, item in pairs}
    return [mangled_value(item, chance) for item in value] if isinstance(value, list) else value


def attempt(chance):
    kind = chance.random()
    if kind < 0.3:
        spec = mangled_text(chance.choice(SPECS), chance)
        return Spec.parse(spec), ensemble(spec), as_channel(spec)
    if kind < 0.6:
        name, text = "m.jsonl", json.dumps(mangled_value(chance.choice(RECORDS), chance))
        text = mangled_text(text, chance) if kind < 0.4 else text
    else:
        name, original = chance.choice(FILES)
        text = mangled_text(original, chance)
    encoding = chance.choice(["utf-8"] * 17 + ["utf-16", "utf-16-be", "cp1252"])
    Path(name).write_bytes(text.encode(encoding, "replace"))
    try:
        found = load_dataset("k" if name.startswith("k/") else name)
        # Decoding costs far more than parsing.
        return found[0].load() if chance.random() < 0.05 else found
    finally:
        if name.startswith("k/"):
            Path(name).write_text(original)


def fuzz(count):
    """How many inputs gave a result and how many an error, and a seed for any other outcome."""
    outcomes, faults = Counter(), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("k").mkdir(), Path("wavs").mkdir()
        Path("a.wav").write_bytes(toy_speech("hi").to_wav())
        for name, text in FILES:
            Path(name).write_text(text)
        for seed in range(count):
            try:
                attempt(random.Random(seed))
                outcomes["result"] += 1
            except Exception as error:
                outcomes["error"] += 1
                if not isinstance(error, AsradvError) or "\n" in str(error):
                    faults.setdefault(repr(error)[:80], seed)
    return outcomes, faults


if __name__ == "__main__":
    print(*fuzz(int(sys.argv[1])))
