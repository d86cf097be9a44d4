"""wav2vec2-base's examples against two Whisper models.

python benchmarks/transfer.py LIBRISPEECH OUT
"""

import sys

from cases import TRANSFER

import asradv_core as asradv
from asradv_core.study.transfer import default_attack

if __name__ == "__main__":
    librispeech, out = sys.argv[1:]
    source = "wav2vec2:facebook/wav2vec2-base-960h"
    victims = ["whisper:openai/whisper-tiny", "whisper:openai/whisper-base"]
    clips = [u for u in asradv.load_dataset(librispeech) if u.id in TRANSFER.split()]
    attacks = [default_attack(targeted=False), asradv.PGD(norm=2)]
    print(asradv.transfer(source, victims, clips, out, attacks=attacks, snr_db=[30, 20]))
