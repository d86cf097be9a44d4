"""Whisper rearranged for attacks, so that a step does not recompute the 30 s of padding.

The encoder always runs on 1500 frames, of which a 2 s clip fills 100. A rough step computes only
the clip's frames. For the rest it uses the keys and values that each attention layer had in a
recent whole pass.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core import Mode
from asradv_core.toolkit import (
    Chain,
    Conv,
    Fidelity,
    Gelu,
    Linear,
    Precision,
    choose_precision,
    fine_head,
    is_stock,
    listed,
)
from asradv_whisper.features import log_mel

GAIN = 0.8
"""Under shaping, on the gradient through each self-attention and feed-forward branch."""

_RENEW_EVERY = 10
# The frames just after a clip depend on it the most, so they are computed with it.
_MARGIN = 12
# Beyond this share of the window, whole passes to renew the padding cost more than they save.
_MOST_FILLED = 0.8


class Memory(NamedTuple):
    """What one attention layer attends to, each (rows, heads, frames, channels)."""

    keys: Tensor
    values: Tensor


def is_covered(model: Any) -> bool:
    """Whether the model is the usual one, with nothing swapped or hooked in."""
    return (
        model.dtype == torch.float32
        and model.config.activation_function == "gelu"
        and is_stock(model, "transformers.")
    )


class FastWhisper:
    """A stand-in for the stock encoder and decoder of a model that `is_covered`."""

    def __init__(self, model: Any, extractor: Any, fidelity: Fidelity) -> None:
        self._precision = precision = choose_precision(model.device, fidelity)
        self._extractor, self._is_rough = extractor, fidelity == "rough"
        self._encoder, self._decoder = encoder, decoder = model.model.encoder, model.model.decoder
        gelu = Gelu(precision)
        first, second = (
            Conv(conv.weight, conv.bias, precision, stride=conv.stride[0], padding=1)
            for conv in (encoder.conv1, encoder.conv2)
        )
        self._front = Chain([first, gelu, second, gelu], precision)
        self._encoding = [_Block(layer, precision) for layer in encoder.layers]
        crosses = [layer.encoder_attn for layer in decoder.layers]
        self._remember = Chain(
            [Linear.of([p for a in crosses for p in (a.k_proj, a.v_proj)], precision)], precision
        )
        # The decoder is cheap, so it keeps its precision.
        fine = precision._replace(forward=torch.float32)
        self._decoding = [_Block(layer, fine, decodes=True) for layer in decoder.layers]
        self._head = fine_head(model.proj_out, fidelity)
        self.tolerance = precision.tolerance

    def listen(
        self, waveforms: Tensor, lengths: Tensor, mode: Mode
    ) -> Callable[[list[int], Tensor, int], Tensor]:
        """Run the encoder. The result gives the numbered rows' logits from one of the ids on."""
        whole = self._encoder.max_source_positions
        frames = max(listed(lengths)) * whole // self._extractor.n_samples + _MARGIN
        layers = len(self._encoding)
        padding: Sequence[Memory | None] = [None] * (layers + len(self._decoding))
        if self._is_rough and waveforms.requires_grad and frames < _MOST_FILLED * whole:
            notes = mode.notes
            notes["age"] = notes.get("age", -1) + 1
            if notes["age"] % _RENEW_EVERY == 0:
                with torch.no_grad():
                    found = self._encode(waveforms, whole, padding, 0.0)
                notes["padding"] = [
                    Memory(*(part[:, :, frames:].contiguous() for part in one)) for one in found
                ]
            padding = notes["padding"]
        else:
            frames = whole
        heard = self._encode(waveforms, frames, padding, mode.shaping)[layers:]
        # Greedy decoding asks many times and needs no gradient, so its memory is joined once.
        joined = cache(lambda: list(map(_joined, heard, padding[layers:])))

        def decode(rows: list[int], ids: Tensor, first: int) -> Tensor:
            if torch.is_grad_enabled():
                return self._decode(heard, padding[layers:], mode.shaping, rows, ids, first)
            return self._decode(joined(), [None] * len(heard), 0.0, rows, ids, first)

        return decode

    def _encode(
        self, waveforms: Tensor, frames: int, padding: Sequence[Memory | None], shaping: float
    ) -> list[Memory]:
        """The first frames' keys and values: for each encoder layer, then each decoder layer."""
        encoder, found = self._encoder, []
        with torch.autocast(waveforms.device.type, enabled=False):
            # One frame more, so that the last does not see the convolutions' own padding.
            bands = log_mel(
                self._extractor, waveforms, 2 * min(frames + 1, encoder.max_source_positions)
            )
            x = self._front(bands.mT, shaping)[:, :frames] + encoder.embed_positions.weight[:frames]
            for block, rest in zip(self._encoding, padding, strict=False):
                query, memory = block.project(x, self._attention_type)
                x = block.feed(x + block.join(_attend(query, memory, rest), shaping), shaping)
                found.append(memory)
            heads = self._decoding[0].heads
            parts = _heads(self._remember(encoder.layer_norm(x)), 2 * len(self._decoding), heads)
        each = parts.to(self._attention_type).unbind()
        return found + [Memory(*each[i : i + 2]) for i in range(0, len(each), 2)]

    def _decode(
        self,
        heard: Sequence[Memory],
        padding: Sequence[Memory | None],
        shaping: float,
        rows: list[int],
        ids: Tensor,
        first: int,
    ) -> Tensor:
        def of_rows(memory: Memory) -> Memory:
            is_a_run = rows == list(range(rows[0], rows[-1] + 1))
            chosen = slice(rows[0], rows[-1] + 1) if is_a_run else rows
            return Memory(*(part[chosen] for part in memory))

        decoder = self._decoder
        with torch.autocast(ids.device.type, enabled=False):
            x = decoder.embed_tokens(ids) + decoder.embed_positions.weight[: ids.shape[1]]
            for block, memory, rest in zip(self._decoding, heard, padding, strict=True):
                query, own = block.project(x, torch.float32)
                x = x + block.join(
                    functional.scaled_dot_product_attention(query, *own, is_causal=True), shaping
                )
                query = block.ask(x).to(self._attention_type)
                x = x + block.answer(_attend(query, of_rows(memory), rest and of_rows(rest)))
                x = block.feed(x, shaping)
            return self._head(decoder.layer_norm(x[:, first:]))

    @property
    def _attention_type(self) -> torch.dtype:
        return torch.bfloat16 if self._precision.forward == torch.bfloat16 else torch.float32


class _Block:
    """The linear parts of one layer. One of the decoder also asks the encoder's output."""

    def __init__(self, layer: Any, precision: Precision, *, decodes: bool = False) -> None:
        def chain(*parts: Any, gain: float = 1.0) -> Chain:
            return Chain(
                [p if isinstance(p, Gelu) else Linear.of(p, precision) for p in parts],
                precision,
                gain,
            )

        own, self._layer, self.heads = layer.self_attn, layer, layer.self_attn.num_heads
        self._split = chain([own.q_proj, own.k_proj, own.v_proj])
        self._join = chain(own.out_proj, gain=GAIN)
        self._feed = chain(
            layer.fc1,
            Gelu(precision),
            layer.fc2,
            gain=GAIN,
        )
        if decodes:
            self._ask = chain(layer.encoder_attn.q_proj)
            self._answer = chain(layer.encoder_attn.out_proj)

    def project(self, x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Memory]:
        query, *memory = _heads(
            self._split(self._layer.self_attn_layer_norm(x)).to(dtype), 3, self.heads
        )
        return query, Memory(*memory)

    def join(self, mixed: Tensor, shaping: float) -> Tensor:
        return self._join(mixed.transpose(1, 2).flatten(2).float(), shaping)

    def ask(self, x: Tensor) -> Tensor:
        return _heads(self._ask(self._layer.encoder_attn_layer_norm(x)), 1, self.heads)[0]

    def answer(self, mixed: Tensor) -> Tensor:
        return self._answer(mixed.transpose(1, 2).flatten(2).float())

    def feed(self, x: Tensor, shaping: float) -> Tensor:
        return x + self._feed(self._layer.final_layer_norm(x), shaping)


def _heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """(parts, rows, heads, frames, channels)"""
    return x.unflatten(2, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


def _attend(query: Tensor, memory: Memory, padding: Memory | None) -> Tensor:
    if query.is_cpu and (padding or query.dtype == torch.bfloat16):
        return _Attention.apply(query, *memory, padding)
    return functional.scaled_dot_product_attention(query, *_joined(memory, padding))


def _joined(memory: Memory, padding: Memory | None) -> Memory:
    if padding is None:
        return memory
    return Memory(*(torch.cat(pair, dim=2) for pair in zip(memory, padding, strict=True)))


class _Attention(torch.autograd.Function):
    """On a CPU, plain products beat torch's fused kernel, and the padding needs no gradient."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, keys: Tensor, values: Tensor, padding: Memory | None
    ) -> Tensor:
        ctx.frames, ctx.scale = keys.shape[2], query.shape[3] ** -0.5
        keys, values = _joined(Memory(keys, values), padding)
        query = query * ctx.scale
        weights = (query @ keys.mT).softmax(dim=-1)
        mixed = weights @ values
        ctx.save_for_backward(query, keys, values, weights, mixed)
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query, keys, values, weights, mixed = ctx.saved_tensors
        leads = (gradient @ values.mT).sub_((gradient * mixed).sum(-1, keepdim=True)).mul_(weights)
        own = slice(ctx.frames)
        return (
            leads @ keys * ctx.scale,
            leads[..., own].mT @ query,
            weights[..., own].mT @ gradient,
            None,
        )
