"""MP3 as a defence: it stops an attack that does not know of it, and not one that does.

python examples/mp3_defence.py [MODEL]
"""

import sys
from pathlib import Path

from asradv_core import MP3, MinDistortion, defended, load_audio, load_backend, transcribe

TARGET = "the garden is green"


def compare(model, audio, target=TARGET, kbps=32):
    guarded, heard = defended(model, MP3(kbps)), {}
    for name, known in (("plain", model), ("adaptive", guarded)):
        example = MinDistortion()(known, audio, target=target)[0]
        (heard[name],) = transcribe(guarded, example.audio)
        print(f'{name} attack, {example.snr_db:.1f} dB SNR: behind MP3 it reads "{heard[name]}"')
    return heard


if __name__ == "__main__":
    compare(load_backend(*sys.argv[1:]), load_audio(Path(__file__).parent / "clips/kettle.flac"))
