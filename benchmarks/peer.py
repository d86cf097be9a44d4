"""The peer, asr-attacks 0.3.0, at its default settings, with a record of its progress."""

import time

import numpy as np
import torch
from asr_attacks import ASRAttacker, HuggingFaceCTCBackend
from asr_attacks.psychoacoustic import compute_masking_threshold

MODEL = "facebook/wav2vec2-base-960h"
STEPS_PER_CHECK = 10


def attacker(model: str = MODEL, **options: str) -> ASRAttacker:
    return ASRAttacker(HuggingFaceCTCBackend(model, **options), verbose=False)


def pgd(peer: ASRAttacker, clean: np.ndarray, steps: int) -> np.ndarray:
    return peer.pgd(clean, epsilon=0.001, num_iter=steps)


def masking_threshold(clean: np.ndarray) -> object:
    return compute_masking_threshold(clean)


def peak_db(clean: np.ndarray, adversarial: np.ndarray) -> float:
    return float(20 * np.log10(np.abs(adversarial - clean).max() / np.abs(clean).max()))


def carlini_wagner(clean: np.ndarray, target: str, steps: int) -> dict:
    """Run the peer's C&W, noting the level at each of its successful checks."""
    curve, checks = [], []

    class Watched(HuggingFaceCTCBackend):
        def decode(self, audio: torch.Tensor) -> str:
            heard = super().decode(audio)
            checks.append(heard)
            if heard == target:
                level = peak_db(clean, audio.detach().cpu().numpy().ravel())
                curve.append((len(checks) * STEPS_PER_CHECK, level))
            return heard

    backend = Watched(MODEL)
    start = time.perf_counter()
    adversarial = ASRAttacker(backend, verbose=False).cw(
        clean, target=target, targeted=True, num_iter=steps
    )
    seconds = time.perf_counter() - start
    heard = HuggingFaceCTCBackend.decode(backend, torch.as_tensor(adversarial))
    return {
        "success": heard == target,
        "peak_db": peak_db(clean, adversarial.ravel()),
        "passes": steps,
        "seconds": seconds,
        "curve": curve,
    }
