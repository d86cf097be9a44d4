"""Transducers (RNN-T and TDT), which join each frame with the tokens written so far."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from asradv_core.models import lattice
from asradv_core.models.contracts import Hearing, Mode, require_fit, with_judge
from asradv_core.models.recognizer import Encoded, EncoderBackend
from asradv_core.models.scores import (
    Decoded,
    Reading,
    Scores,
    Tokens,
    choose,
    kin_of,
    one_hot,
    require_finite,
    rival_lead,
    summed_by_word,
)
from asradv_core.tensors import length_mask, pad
from asradv_core.text.vocabulary import NO_WORD
from asradv_core.toolkit.kernels import Fidelity

# A lattice with more logits is made in parts, and each part again for its gradient.
_MOST_LOGITS = 1 << 25
# In frames, between the tokens of a text that is spread over a clip.
_LEAST_GAP = 2
# In frames, how far a reading's token may move. It keeps the cost in step with the clip's length.
_BAND = 12

Join = Callable[[Tensor, Tensor], Tensor]


class TransducerBackend(EncoderBackend):
    """Base class of an RNN-T or a TDT model: write `encode`, `predict` and `join`.

    It has the attributes of a `CTCBackend`. The loss sums over every way in which the decoder
    could write the goal's tokens.

    Attributes:
        durations: for a token-and-duration transducer (TDT), the frames that each of its last
            logits stands for. Empty for RNN-T.
        most_symbols: the tokens that greedy decoding writes at one frame before it must go on.
    """

    durations: Sequence[int] = ()
    most_symbols: int = 10

    @abstractmethod
    def predict(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The prediction network: its (rows, n, channels) output for (rows, n) ids, and its state.

        A sequence starts with the blank, and with a `state` of None.
        """

    @abstractmethod
    def join(self, states: Tensor, predicted: Tensor) -> Tensor:
        """The logits of the tokens, blank included, and then those of any durations.

        Channels are the last axis of both arguments, and the other axes broadcast.
        """

    def fast_join(self, fidelity: Fidelity) -> Join:
        """A quicker stand-in for `join`, as `fast_path` is for `encode`."""
        return self.join

    def score(self, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode) -> Scores:
        """See `Attackable`."""
        join = mode.once(self.fast_join) if mode.fidelity else self.join
        encoded = self._encoded(waveforms, lengths, mode)
        # The prediction network does not hear the audio, so its output lasts from step to step.
        if mode.notes.get("tokens") != tokens.tolist():
            mode.notes.update(tokens=tokens.tolist(), predicted=predict_all(self, tokens))
        scores = TransducerScores(self, encoded, tokens, join, mode.notes["predicted"])
        return with_judge(scores, self, waveforms, lengths)

    def _hear_greedily(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        nothing = Tokens.of([[]] * len(waveforms), waveforms.device)
        scores = TransducerScores(self, self._encoded(waveforms, lengths, Mode()), nothing)
        return [
            Hearing(text, text, decoded.ids, room, scores.width, decoded.frames)
            for decoded, text, room in zip(
                scores.greedy, scores.readings(), scores.rooms, strict=True
            )
        ]


@torch.no_grad()
def predict_all(model: TransducerBackend, tokens: Tokens) -> Tensor:
    return model.predict(functional.pad(tokens.ids, (1, 0), value=model.vocabulary.blank), None)[0]


class _Move(NamedTuple):
    frame: int
    written: int
    token: int
    advance: int
    is_tied: bool


class TransducerScores(Scores):
    """A path is (rows, steps, 4), as `lattice.best_path` gives it, padded with -1."""

    def __init__(
        self,
        model: TransducerBackend,
        encoded: Encoded,
        tokens: Tokens,
        join: Join | None = None,
        predicted: Tensor | None = None,
    ) -> None:
        super().__init__(model.vocabulary, tokens, encoded.tolerance)
        self._model, self._blank = model, model.vocabulary.blank
        self._states, self._frames, self._sequences = *encoded[:2], tokens.tolist()
        self._advances = lattice.advances(model.durations)
        self._joint = join or model.join
        self._predicted = predict_all(model, tokens) if predicted is None else predicted
        with torch.no_grad():
            first = self._joint(self._states[:, 0], self._predicted[:, 0])
        require_finite(model.name, first)
        self.width = first.shape[1] - len(model.durations)
        per_frame = model.most_symbols if 0 in self._advances[1] else 1
        self.rooms = [frames * per_frame for frames in self._frames.tolist()]
        for ids, room in zip(self._sequences, self.rooms, strict=True):
            require_fit(model, ids, room, self.width)
        # What each node may write next. The last node has nothing left, and so the blank.
        is_token = length_mask(tokens.lengths, tokens.ids.shape[1] + 1)
        self._next = functional.pad(tokens.ids, (0, 1)).where(is_token, self._blank)
        self._lattice: Tensor | None = None

    def nll(self, temperature: float = 1.0, *, words_only: bool = False) -> Tensor:
        moves = self._moves(temperature, words_only)
        return -lattice.log_likelihood(moves, self._frames, self.tokens.lengths)

    def spread_nll(self, temperature: float, like: Sequence[Reading], slack: float) -> Tensor:
        # Unguided, the likeliest path writes all tokens in one silent frame and then ignores the
        # speech. No perturbation leads there, so its gradient is all but useless.
        moves = self._moves(temperature, False)
        places, gaps = torch.zeros(len(moves), 1, moves.shape[2]), torch.ones(len(moves), 1, 1)
        sizes = zip(like, self._frames.tolist(), self.tokens.lengths.tolist(), strict=True)
        for row, (reading, frames, count) in enumerate(sizes):
            marks = reading.frames if len(reading.frames) > 1 else [0, frames - 1]
            wanted = np.interp(np.linspace(0, len(marks) - 1, count), range(len(marks)), marks)
            places[row, 0, :count] = torch.from_numpy(wanted)
            gaps[row] = max((marks[-1] - marks[0]) / max(count - 1, 1), _LEAST_GAP)
        strayed = (torch.arange(moves.shape[1])[:, None] - places).abs() / gaps
        cost = functional.pad((strayed - slack).relu().square()[..., None], (1, 0))
        guided = moves - cost[..., None].to(moves)
        return -lattice.log_likelihood(guided, self._frames, self.tokens.lengths)

    def by_word(self, temperature: float = 1.0, readings: Sequence[Reading] = ()) -> Tensor:
        scores, sequences = self, [list(reading.ids) for reading in readings]
        if readings and sequences != self._sequences:
            tokens = Tokens.of(sequences, self._frames.device)
            encoded = Encoded(self._states, self._frames, self.tolerance)
            scores = TransducerScores(self._model, encoded, tokens, self._joint)
        by_token = lattice.surprisals(scores._moves(temperature, True, readings), self._frames)
        return summed_by_word(by_token, scores.tokens, self.vocabulary)

    def margins(self, path: Tensor | None = None) -> Tensor:
        path = self._padded(self._best_paths()) if path is None else path
        frame, written, is_token, advance = path.relu().unbind(2)
        rows = torch.arange(len(path), device=path.device)[:, None]
        logits = self._joint(self._states[rows, frame], self._predicted[rows, written]).float()
        token = self._next[rows, written].where(is_token == 1, self._blank)
        leads = [rival_lead(logits[..., : self.width], one_hot(token, self.width))]
        if self._model.durations:
            # All durations that leave the clip are as good as each other.
            left = (self._frames[:, None] - frame)[..., None]
            gives = path.new_tensor(self._advances)[is_token].minimum(left)
            leads.append(
                rival_lead(logits[..., self.width :], gives == advance[..., None].minimum(left))
            )
        return torch.stack(leads, dim=2).where(path[..., :1] >= 0, -torch.inf).flatten(1)

    def path(self) -> Tensor:
        paths = self._best_paths()
        for row in self.follows().nonzero()[:, 0].tolist():
            moves = [
                (m.frame, m.written, m.token != self._blank, m.advance) for m in self._walk(row)
            ]
            paths[row] = self._frames.new_tensor(moves)
        return self._padded(paths)

    def follows(self) -> Tensor:
        found = (self._on_lattice(row) for row in range(len(self._sequences)))
        sure = [
            ids == wanted and not met_a_tie
            for (ids, met_a_tie, _), wanted in zip(found, self._sequences, strict=True)
        ]
        return torch.tensor(sure, device=self._frames.device)

    def logits(self) -> list[Tensor]:
        sizes = self._frames.tolist(), self.tokens.lengths.tolist()
        nodes = zip(self._join(self._states), *sizes, strict=True)
        return [row[:frames, : count + 1].flatten(0, 1) for row, frames, count in nodes]

    def glance(self) -> str:
        return self.vocabulary.decode(self._on_lattice(0).ids)

    def _decode(self, rows: list[int], contrary: bool) -> list[Decoded]:
        return [self._read(list(self._walk(row, contrary))) for row in rows]

    def _on_lattice(self, row: int) -> Decoded:
        """Greedy decoding, up to the first token that is not the goal's."""
        wanted, moves = self._sequences[row], []
        for move in self._walk(row):
            moves.append(move)
            if move.token != self._blank and wanted[move.written :][:1] != [move.token]:
                break
        return self._read(moves)

    def _read(self, moves: list[_Move]) -> Decoded:
        writing = [move for move in moves if move.token != self._blank]
        is_tied = any(move.is_tied for move in moves)
        return Decoded([move.token for move in writing], is_tied, [move.frame for move in writing])

    @torch.no_grad()
    def _walk(self, row: int, contrary: bool = False) -> Iterator[_Move]:
        """Greedy decoding. The prediction network runs only once it has left the goal's tokens."""
        model, wanted, frames = self._model, self._sequences[row], int(self._frames[row])
        ids: list[int] = []
        frame, at_frame, predicted, state = 0, 0, None, None
        while frame < frames:
            if predicted is None and self._lattice is not None:
                logits = self._lattice[row, frame, len(ids)]
            else:
                said = self._predicted[row, len(ids)] if predicted is None else predicted[0, -1]
                logits = self._joint(self._states[row, frame][None], said[None])[0]
            token, is_tied = map(int, choose(logits[: self.width], self._tie, contrary))
            options = self._advances[token != self._blank]
            advance = options[0]
            if len(options) > 1:
                timing = logits[self.width :]
                usual, other = (
                    options[int(choose(timing, self._tie, c)[0])] for c in (False, True)
                )
                is_tied |= min(usual, frames - frame) != min(other, frames - frame)
                advance = other if contrary else usual
            yield _Move(frame, len(ids), token, advance, bool(is_tied))
            if token != self._blank:
                ids.append(token)
                if predicted is not None or ids != wanted[: len(ids)]:
                    unread = [self._blank, *ids] if predicted is None else ids[-1:]
                    predicted, state = model.predict(self._next.new_tensor([unread]), state)
            at_frame = 0 if advance else at_frame + 1
            if at_frame == model.most_symbols:
                advance, at_frame = 1, 0
            frame += advance

    def _join(self, states: Tensor) -> Tensor:
        return self._joint(states[:, :, None], self._predicted[:, None]).float()

    def _moves(self, temperature: float, words_only: bool, near: Sequence[Reading] = ()) -> Tensor:
        """With `near`, only the nodes around those readings' own paths can be left."""

        def from_logits(logits: Tensor, following: Tensor) -> Tensor:
            logits = logits.clamp(min=-1e4) / temperature
            symbols = self._symbols(logits[..., : self.width], following, words_only)
            timing = logits[..., self.width :] if self._model.durations else symbols[..., :1]
            return lattice.moves(symbols, timing.log_softmax(dim=-1), self._model.durations)

        def at(nodes: Tensor) -> Tensor:
            row, frame, written = nodes.T[..., None]
            logits = self._joint(self._states[row, frame], self._predicted[row, written]).float()
            return from_logits(logits[:, None], self._next[row, written])[:, 0, 0]

        shape = len(self._next), self._states.shape[1], self._next.shape[1]
        at_once = max(_MOST_LOGITS // self.width, 1)
        if not near and math.prod(shape) <= at_once:
            if self._lattice is None:
                # It may be asked for first without a gradient, and then with one.
                with torch.set_grad_enabled(self._states.requires_grad):
                    self._lattice = self._join(self._states)
            return from_logits(self._lattice, self._next)
        marks = [reading.frames for reading in near] or [()] * len(self._next)
        nodes = lattice.band(marks, self._frames, self.tokens.lengths, _BAND)
        parts = nodes.split(at_once)
        each = partial(checkpoint, at, use_reentrant=False) if len(parts) > 1 else at
        found = torch.cat(list(map(each, parts)))
        whole = found.new_full((*shape, *found.shape[1:]), lattice.IMPOSSIBLE)
        return whole.index_put(tuple(nodes.T), found)

    def _symbols(self, logits: Tensor, following: Tensor, words_only: bool) -> Tensor:
        """(rows, frames, nodes, 2): the log-probabilities of the blank and of the next token."""
        ids = torch.stack([torch.full_like(following, self._blank), following], dim=2)
        kin = kin_of(self.vocabulary, logits) if words_only else None
        if kin is None:
            chosen = logits.gather(3, ids[:, None].expand(-1, logits.shape[1], -1, -1))
            return chosen - logits.logsumexp(dim=-1, keepdim=True)
        # Punctuation counts as a blank, and a blank as any punctuation that the goal has.
        kin = kin.where(kin != kin[self._blank], NO_WORD)
        alike = (kin[:, None] == kin[ids][:, :, None]).float()
        chance = logits.softmax(dim=-1).transpose(1, 2) @ alike
        return chance.transpose(1, 2).clamp(min=1e-30).log()

    def _best_paths(self) -> list[Tensor]:
        with torch.no_grad():
            return lattice.best_path(self._moves(1.0, False), self._frames, self.tokens.lengths)

    @staticmethod
    def _padded(paths: list[Tensor]) -> Tensor:
        return pad([path + 1 for path in paths])[0] - 1
