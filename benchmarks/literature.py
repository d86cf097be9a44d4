"""Two published PGD protocols beside our attack, on the benchmark's quick clips.

    python benchmarks/literature.py LIBRISPEECH {srb,fooling} {pgd,ours} [SNR_DB...]

Each budget prints a line of JSON. Words are counted against LibriSpeech's text, in lower case
without punctuation, as Speech Robust Bench counts them. Times are CPU seconds on one thread.
"""

import argparse
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

import asradv_core as asradv
from asradv_core.study.protocol import clips
from asradv_core.toolkit import setting


@dataclass(frozen=True, kw_only=True)
class LongStepPGD(asradv.PGD):
    """PGD on one clip, with its step as a share of the radius."""

    # Of 0.0125, 0.05, 0.15 and 0.4 the best on other clips.
    radii: float = setting(0.4, "step size")

    def perturb(self, problem: Any) -> Any:
        step = self.radii * float(self.radius(problem))
        return asradv.PGD.perturb(replace(self, alpha=step), problem)


class Protocol(NamedTuple):
    """L2 PGD from a random start, on the training loss of the reference."""

    model: str
    clips: int
    attack: LongStepPGD


PROTOCOLS = {
    "srb": Protocol("facebook/wav2vec2-base-960h", 16, LongStepPGD(norm=2, num_iter=100)),
    "fooling": Protocol("openai/whisper-tiny", 6, LongStepPGD(norm=2, num_iter=200, radii=0.1)),
}


def measured(
    protocol: Protocol, kind: str, utterances: list[asradv.Utterance], budgets: list[float]
) -> Iterator[dict[str, Any]]:
    model, chosen = asradv.load_backend(protocol.model), utterances[: protocol.clips]
    texts, audio = [one.text for one in chosen], [one.load() for one in chosen]
    for snr_db in budgets:
        start = time.process_time()
        attack = replace(protocol.attack if kind == "pgd" else asradv.MaxError(), snr_db=snr_db)
        examples = attack(model, audio, label=texts, batch_size=1)
        seconds = (time.process_time() - start) / len(chosen)
        heard, clean = [e.transcript for e in examples], [e.clean_transcript for e in examples]
        yield {
            "snr_db": snr_db,
            "words_lost": asradv.words_lost(texts, heard),
            "wer": asradv.wer(texts, heard),
            "clean_words_lost": asradv.words_lost(texts, clean),
            "clean_wer": asradv.wer(texts, clean),
            "passes": sum(e.passes for e in examples) / len(chosen),
            "seconds": seconds,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", help="a folder that holds test-clean")
    parser.add_argument("protocol", choices=PROTOCOLS)
    parser.add_argument("attack", choices=("pgd", "ours"))
    parser.add_argument("budgets", type=float, nargs="*", default=[40.0])
    options = parser.parse_args()
    torch.set_num_threads(1)
    quick = clips(options.librispeech, "quick")
    for record in measured(PROTOCOLS[options.protocol], options.attack, quick, options.budgets):
        print(
            json.dumps({"protocol": options.protocol, "attack": options.attack} | record),
            flush=True,
        )
