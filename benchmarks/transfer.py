"""The transfer matrix: six victims of three sources and their ensemble, on the quick clips.

python benchmarks/transfer.py LIBRISPEECH OUT [single] [ensemble] [targeted]
"""

import sys
from dataclasses import replace
from pathlib import Path

import asradv_core as asradv
from asradv_core.study import protocol
from asradv_core.study.transfer import default_attack

SOURCES = ["facebook/wav2vec2-base-960h", "nvidia/parakeet-ctc-0.6b", "openai/whisper-tiny"]
OTHERS = ["nvidia/parakeet-tdt-0.6b-v3", "openai/whisper-base", "openai/whisper-small"]
# The sources, whether they aim at a target, and the passes. Each model of the ensemble takes one.
STUDIES = {
    "single": (SOURCES, False, 40),
    "ensemble": ([SOURCES], False, 3 * 40),
    "targeted": ([SOURCES], True, 3 * 100),
}

if __name__ == "__main__":
    librispeech, out, *chosen = sys.argv[1:]
    clips = protocol.clips(librispeech, "quick")
    for name in chosen or STUDIES:
        sources, targeted, passes = STUDIES[name]
        study = asradv.transfer(
            sources,
            SOURCES + OTHERS,
            clips,
            Path(out, name),
            attacks=replace(default_attack(targeted), num_iter=passes),
            snr_db=30,
            targeted=targeted,
            normalizer=protocol.NORMALIZER,
        )
        print(study, flush=True)
