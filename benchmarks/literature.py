"""Two published PGD protocols beside our attack, on the benchmark's quick clips.

    python benchmarks/literature.py LIBRISPEECH {srb,fooling} {pgd,ours} [SNR_DB...]

Each budget prints a line of JSON. Words are counted against LibriSpeech's text, in lower case
without punctuation, as Speech Robust Bench counts them. Times are CPU seconds on one thread.
"""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

import asradv_core as asradv
from asradv_core.study.protocol import clips


class Protocol(NamedTuple):
    """L2 PGD from a random start, on the training loss of the reference."""

    model: str
    clips: int
    steps: int
    step_in_radii: float


PROTOCOLS = {
    "srb": Protocol("facebook/wav2vec2-base-960h", 16, 100, 0.4),
    "fooling": Protocol("openai/whisper-tiny", 6, 200, 0.1),
}


def attack_for(kind: str, protocol: Protocol, audio: asradv.Audio, snr_db: float) -> asradv.Attack:
    if kind == "ours":
        return asradv.MaxError(snr_db=snr_db)
    step = protocol.step_in_radii * float(np.linalg.norm(audio.samples)) * 10 ** (-snr_db / 20)
    return asradv.PGD(norm=2, snr_db=snr_db, num_iter=protocol.steps, alpha=step)


def measured(
    protocol: Protocol, kind: str, utterances: list[asradv.Utterance], budgets: list[float]
) -> Iterator[dict[str, Any]]:
    model, chosen = asradv.load_backend(protocol.model), utterances[: protocol.clips]
    texts, audio = [one.text for one in chosen], [one.load() for one in chosen]
    for snr_db in budgets:
        start = time.process_time()
        examples = [
            attack_for(kind, protocol, clip, snr_db)(model, clip, label=text)[0]
            for clip, text in zip(audio, texts, strict=True)
        ]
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
