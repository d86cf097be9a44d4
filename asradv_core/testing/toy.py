"""A recognizer small enough for any test, and the "speech" that it understands.

Each token is a tone. As in a real front end the model compares log energies, so it can be fooled
by a perturbation far quieter than the signal.
"""

import string

import numpy as np
import torch
from torch import Tensor, nn

from asradv_core.audio.clip import Audio
from asradv_core.models.contracts import ModuleBackend
from asradv_core.text.vocabulary import CharacterVocabulary

LABELS = "_ " + string.ascii_uppercase + "'"

_FRAMES_PER_SECOND = 50
_FIRST_HERTZ, _HERTZ_APART = 400, 100
_CARRIER_HERTZ = 200
_CARRIER, _TONE = 0.2, 0.002


class _ToneDetector(nn.Module):
    basis: Tensor
    floor: Tensor

    def __init__(self, labels: str, sample_rate: int) -> None:
        super().__init__()
        time = np.arange(sample_rate // _FRAMES_PER_SECOND)[:, None] / sample_rate
        phase = 2 * np.pi * time * np.array([_hertz(label) for label in labels])
        basis = np.concatenate([np.cos(phase), np.sin(phase)], axis=1) * 2 / len(time) / _TONE
        self.register_buffer("basis", torch.from_numpy(basis).float())
        # The blank's higher floor makes silence read as nothing.
        self.register_buffer("floor", torch.tensor([0.2 if c == "_" else 0.1 for c in labels]))

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        hop = len(self.basis)
        # Without the offset, digital silence would be a point of zero gradient.
        parts = waveforms.unfold(1, hop, hop) @ self.basis + 0.05
        energy = parts.unflatten(2, (2, -1)).square().sum(dim=2)
        return 3 * (energy + self.floor).log(), lengths // hop


class ToyBackend(ModuleBackend):
    """`labels` may list the tokens in any order; "_" is the blank."""

    def __init__(self, labels: str = LABELS, sample_rate: int = 16000, name: str = "toy") -> None:
        vocabulary = CharacterVocabulary(list(labels), labels.index("_"))
        module = _ToneDetector(labels, sample_rate)
        super().__init__(module, vocabulary, sample_rate, batched=True, name=name)


def toy_speech(text: str, sample_rate: int = 16000, seed: int = 0) -> Audio:
    """A clip that every `ToyBackend` transcribes as `text`: 80 ms for each character."""
    frames = "__" + "".join(2 * character + "__" for character in text.upper())
    hertz = np.repeat([_hertz(label) for label in frames], sample_rate // _FRAMES_PER_SECOND)
    phase = 2 * np.pi * np.arange(len(hertz)) / sample_rate
    noise = np.random.default_rng(seed).normal(0, _TONE, len(hertz))
    samples = _CARRIER * np.sin(phase * _CARRIER_HERTZ) + _TONE * np.sin(phase * hertz) + noise
    return Audio(samples.astype(np.float32), sample_rate)


def load(source: str, *, device: torch.device) -> ToyBackend:
    """`toy`, or `toy:NAME` to tell several apart."""
    backend = ToyBackend(name=f"toy:{source}" if source else "toy")
    backend.module.to(device)
    return backend


def _hertz(label: str) -> int:
    return _FIRST_HERTZ + _HERTZ_APART * LABELS.index(label.upper())
