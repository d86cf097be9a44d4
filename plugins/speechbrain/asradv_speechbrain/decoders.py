"""An EncoderDecoderASR: attacked through its decoder's network, and judged by its searcher."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from asradv_core import (
    AttentionBackend,
    Audio,
    Decoder,
    Encoded,
    Mode,
    TransducerBackend,
    evaluating,
)
from asradv_core.toolkit import unpad
from asradv_speechbrain.encoder import SpeechBrainEncoder

_RECURRENT = ("RNN", "LSTM", "GRU", "LiGRU")


class _Searched(SpeechBrainEncoder):
    def _take_searcher(
        self, model: Any, name: str | None, networks: Sequence[nn.Module], blank: int
    ) -> None:
        self._take(model, name)
        self._searcher = model.mods.decoder
        # A searcher may hold its networks in a plain list, where torch does not see them.
        self.module = nn.ModuleList([model.mods, *networks])
        self.vocabulary = self._vocabulary(len(model.tokenizer), blank)

    @property
    def decoding(self) -> str:
        width = getattr(self._searcher, "beam_size", 1)
        return f"SpeechBrain's {type(self._searcher).__name__}" + f" of width {width}" * (width > 1)

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        return self._own_transcripts(waveforms, lengths)

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        return self._encode(waveforms, lengths)


class SpeechBrainAttention(_Searched, AttentionBackend):  # type: ignore[misc, override]
    """A recurrent or a Transformer decoder."""

    def __init__(self, model: Any, name: str | None) -> None:
        self._take_searcher(model, name, [], model.mods.decoder.eos_index)

    def listen(self, waveforms: Tensor, lengths: Tensor, mode: Mode) -> Decoder:
        states, frames, _ = self._encoded(waveforms, lengths, mode)
        ratio = self._searcher.max_decode_ratio
        return Decoder(
            lambda rows, ids, first: self.decode(Encoded(states[rows], frames[rows]), ids)[
                :, first:
            ],
            rooms=[int(count * ratio) for count in frames.tolist()],
        )

    def decode(self, encoded: Encoded, ids: Tensor) -> Tensor:
        searcher, started = (
            self._searcher,
            functional.pad(ids, (1, 0), value=self._searcher.bos_index),
        )
        found = []
        with evaluating(self.module):
            for states, row in zip(unpad(*encoded[:2]), started[:, None], strict=True):
                if hasattr(searcher, "dec"):
                    output = searcher.dec(searcher.emb(row), states[None], states.new_ones(1))[0]
                else:
                    # The method itself runs under no_grad.
                    decode = inspect.unwrap(type(searcher.model).decode)
                    output = decode(searcher.model, row, states[None])[0]
                found.append(searcher.fc(output))
        return torch.cat(found)

    def framework_logits(self, audio: Audio, ids: Sequence[int]) -> Tensor:
        """By the searcher's own steps."""
        states, searcher, found = self._before_decoding(audio), self._searcher, []
        frames = torch.tensor([states.shape[1]], device=states.device)
        with torch.no_grad(), evaluating(self.module):
            memory = searcher.reset_mem(1, device=states.device)
            for token in (searcher.bos_index, *ids):
                logits, memory, _ = searcher.forward_step(
                    frames.new_tensor([token]), memory, states, frames
                )
                found.append(logits)
        # A beam searcher divides by its temperature.
        return torch.cat(found) * (searcher.temperature if hasattr(searcher, "beam_size") else 1)


class SpeechBrainTransducer(_Searched, TransducerBackend):  # type: ignore[misc, override]
    # Its greedy search takes one step more than its default limit of 5.
    most_symbols = 6

    def __init__(self, model: Any, name: str | None) -> None:
        searcher = model.mods.decoder
        networks = [*searcher.decode_network_lst, *searcher.classifier_network]
        self._take_searcher(model, name, networks, searcher.blank_id)

    def predict(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        x = ids
        for layer in self._searcher.decode_network_lst:
            with evaluating(layer):
                x, state = (
                    layer(x, state) if type(layer).__name__ in _RECURRENT else (layer(x), state)
                )
        return x, state

    def join(self, states: Tensor, predicted: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(states.shape[:-1], predicted.shape[:-1])
        nodes = (x.expand(*shape, -1).reshape(-1, 1, 1, x.shape[-1]) for x in (states, predicted))
        x = self._searcher.tjoint(*nodes)
        for layer in self._searcher.classifier_network:
            with evaluating(layer):
                x = layer(x)
        return x.view(*shape, -1)

    def framework_logits(self, audio: Audio, ids: Sequence[int]) -> Tensor:
        """By the searcher's own steps."""
        states, searcher = self._before_decoding(audio), self._searcher
        given = torch.tensor([[self.vocabulary.blank, *ids]], device=states.device)
        with torch.no_grad(), evaluating(self.module):
            predicted, _ = searcher._forward_PN(given, searcher.decode_network_lst)
            return searcher._joint_forward_step(states[:, :, None], predicted[:, None])[0]
