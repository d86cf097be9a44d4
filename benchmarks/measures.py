"""Is any measure of MinDistortion beaten at its own figure by another?

    python benchmarks/measures.py LIBRISPEECH MODEL OUT

It attacks twelve of the benchmark's quick clips under each measure. For each it prints the clips'
figures, and its least lead over the other two. All are in dB, and higher is better.
"""

import json
import math
import sys

import asradv_core as asradv
from asradv_core.study.protocol import NORMALIZER, clips

FIGURES = {
    "peak": lambda example: -example.peak_db,
    "snr": lambda example: example.snr_db,
    "masking": lambda example: -10 * math.log10(max(example.l_theta, 1e-9)),
}

if __name__ == "__main__":
    librispeech, model, out = sys.argv[1:]
    attacks = [asradv.MinDistortion(measure=measure) for measure in FIGURES]
    chosen = clips(librispeech, "quick")[:12]
    study = asradv.evaluate(model, chosen, out, attacks=attacks, snr_db=35, normalizer=NORMALIZER)
    found = {
        (study.conditions[example.condition]["settings"].get("measure"), example.id): example
        for example in study.result()
    }
    for measure, figure in FIGURES.items():
        reached = {key: figure(e) if e.success else -math.inf for key, e in found.items() if key[0]}
        own = [reached[measure, one.id] for one in chosen]
        rivals = [max(reached[m, one.id] for m in FIGURES if m != measure) for one in chosen]
        lead = min(mine - theirs for mine, theirs in zip(own, rivals, strict=True))
        record = {"model": model, "measure": measure, "mean": sum(own) / len(own), "lead": lead}
        print(json.dumps(record | {"clips": [round(value, 1) for value in own]}))
