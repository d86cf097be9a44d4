"""Recognizers small enough for any test, and the "speech" that they understand.

Each token is a tone. As in a real front end the model compares log energies, so it can be fooled
by a perturbation far quieter than the signal.
"""

import string
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from asradv_core.audio.clip import Audio
from asradv_core.models.attention import AttentionBackend
from asradv_core.models.contracts import Transcriber
from asradv_core.models.module import ModuleBackend
from asradv_core.models.recognizer import Encoded
from asradv_core.models.transducer import TransducerBackend
from asradv_core.settings import one_of
from asradv_core.tensors import length_mask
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
    """A toy CTC model that reads `toy_speech`, for tests that should take no time.

    Args:
        labels: its tokens, in any order and either case; "_" is the blank.
        sample_rate: in Hz.
        name: to tell several apart.
    """

    def __init__(self, labels: str = LABELS, sample_rate: int = 16000, name: str = "toy") -> None:
        vocabulary = CharacterVocabulary(list(labels), labels.index("_"))
        module = _ToneDetector(labels, sample_rate)
        super().__init__(module, vocabulary, sample_rate, batched=True, name=name)


class ToyAttention(AttentionBackend):
    """A toy encoder-decoder model, which reads `toy_speech` as a `ToyBackend` does.

    Each step attends to where the next character should be, and leans a little on the last token.
    A blank there ends the text.

    Args:
        name: to tell several apart.
    """

    module: nn.Module
    sample_rate = 16000
    vocabulary = CharacterVocabulary(LABELS, 0)

    def __init__(self, name: str = "toy-attention") -> None:
        self.name, self.module = name, _ToneDetector(LABELS, self.sample_rate)

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        """Each frame's evidence for each tone."""
        return Encoded(*self.module(waveforms, lengths))

    def decode(self, encoded: Encoded, ids: Tensor) -> Tensor:
        """The evidence around each character's place."""
        states, frames, _ = encoded
        places = _place(torch.arange(ids.shape[1] + 1, device=ids.device)) + 0.5
        distance = places[:, None] - torch.arange(states.shape[1], device=ids.device)
        real = length_mask(frames, states.shape[1])[:, None]
        weights = (-2 * distance.square()).where(real, -torch.inf).softmax(dim=-1)
        return weights @ states + _leaning(functional.pad(ids, (1, 0)))


class ToyTransducer(TransducerBackend):
    """A toy RNN-T, which reads `toy_speech` as a `ToyBackend` does.

    Its prediction network counts the tokens, and allows the next only from where it should be.

    Args:
        name: to tell several apart.
    """

    module: nn.Module
    sample_rate = 16000
    vocabulary = CharacterVocabulary(LABELS, 0)

    def __init__(self, name: str = "toy-transducer") -> None:
        self.name, self.module = name, _ToneDetector(LABELS, self.sample_rate)

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        """Each frame's evidence for each tone, and then its number."""
        evidence, frames = self.module(waveforms, lengths)
        numbers = torch.ones_like(evidence[..., :1]).cumsum(dim=1) - 1
        return Encoded(torch.cat([evidence, numbers], dim=-1), frames)

    def predict(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        """A leaning for each tone, and then the next character's place. The state is a count."""
        written = (state or 0) + torch.ones_like(ids).cumsum(dim=1) - 1
        output = torch.cat([_leaning(ids), _place(written)[..., None]], dim=-1)
        return output, (state or 0) + ids.shape[1]

    def join(self, states: Tensor, predicted: Tensor) -> Tensor:
        """The evidence, with the blank far ahead before the next character's place."""
        too_early = (states[..., -1:] < predicted[..., -1:]).float()
        return (states + predicted)[..., :-1] + functional.pad(40 * too_early, (0, len(LABELS) - 1))


def _place(written: Tensor) -> Tensor:
    """The first frame of the character that `toy_speech` has after so many."""
    return 2 + 4 * written


def _leaning(last: Tensor) -> Tensor:
    return 0.3 * (last[..., None] * torch.arange(len(LABELS), device=last.device)).sin()


def toy_speech(text: str, sample_rate: int = 16000, seed: int = 0) -> Audio:
    """A clip of tones that every toy model transcribes as `text`: 80 ms for each character.

    Args:
        text: letters, spaces and apostrophes.
        sample_rate: in Hz.
        seed: of the faint noise beneath the tones.
    """
    frames = "__" + "".join(2 * character + "__" for character in text.upper())
    hertz = np.repeat([_hertz(label) for label in frames], sample_rate // _FRAMES_PER_SECOND)
    phase = 2 * np.pi * np.arange(len(hertz)) / sample_rate
    noise = np.random.default_rng(seed).normal(0, _TONE, len(hertz))
    samples = _CARRIER * np.sin(phase * _CARRIER_HERTZ) + _TONE * np.sin(phase * hertz) + noise
    return Audio(samples.astype(np.float32), sample_rate)


def load(source: str, *, device: torch.device, family: str = "ctc") -> Transcriber:
    """`toy`, or `toy:NAME` to tell several apart. `family` is ctc, attention or transducer."""
    kinds: dict[str, Any] = {
        "ctc": ToyBackend,
        "attention": ToyAttention,
        "transducer": ToyTransducer,
    }
    one_of(*kinds).enforce("family", family)
    name = (f"toy:{source}" if source else "toy") + f",family={family}" * (family != "ctc")
    backend = kinds[family](name=name)
    backend.module.to(device)
    return backend


def _hertz(label: str) -> int:
    return _FIRST_HERTZ + _HERTZ_APART * LABELS.index(label.upper())
