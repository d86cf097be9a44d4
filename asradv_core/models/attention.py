"""Attention models, whose decoder writes one token after another until an end token."""

import itertools
import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core.errors import BackendError
from asradv_core.host import listed, sent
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
from asradv_core.tensors import length_mask
from asradv_core.text.vocabulary import NO_WORD

# Inside a step, a transcript this much longer than the goal's has shown all that matters.
_MOST_GROWTH, _MOST_EXTRA = 2, 20
_LOOK_AHEAD = 16


class Decoder(NamedTuple):
    """A model's decoder, once its encoder has heard a batch.

    Attributes:
        logits: `logits(rows, ids, first)` is `AttentionBackend.decode` for the numbered rows,
            without the first `first` steps.
        tolerance: a lead of one logit over another that the stock model might not share.
        rooms: the most tokens for each row, if that is not the backend's `most_tokens`.
    """

    logits: Callable[[list[int], Tensor, int], Tensor]
    tolerance: float = 0.0
    rooms: Sequence[int] | None = None


class AttentionBackend(EncoderBackend):
    """Base class of an encoder-decoder model, such as Whisper: write `encode` and `decode`.

    It has the attributes of a `CTCBackend`. Its vocabulary's `blank` is the end token. The loss is
    the cross-entropy of the goal's tokens and the end token, with the decoder fed those tokens.

    Attributes:
        most_tokens: the longest transcript that it can write.
    """

    most_tokens: int = 200

    @abstractmethod
    def decode(self, encoded: Encoded, ids: Tensor) -> Tensor:
        """(rows, n + 1, tokens): the next token's logits after each prefix of (rows, n) `ids`.

        The first step follows only the model's own prompt. A token that the model would suppress
        has a logit of -inf. Padding at the end of `ids` may hold any token.
        """

    def listen(self, waveforms: Tensor, lengths: Tensor, mode: Mode) -> Decoder:
        """Run the encoder. A backend whose fast path covers its decoder too overrides this."""
        states, frames, tolerance = self._encoded(waveforms, lengths, mode)

        def logits(rows: list[int], ids: Tensor, first: int) -> Tensor:
            return self.decode(Encoded(states[rows], frames[rows]), ids)[:, first:]

        return Decoder(logits, tolerance)

    def score(self, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode) -> Scores:
        """See `Attackable`."""
        scores = AttentionScores(self, self.listen(waveforms, lengths, mode), tokens, stops=True)
        return with_judge(scores, self, waveforms, lengths)

    def _hear_greedily(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        nothing = Tokens.of([[]] * len(waveforms), waveforms.device)
        decoder = self.listen(waveforms, lengths, Mode())
        scores = AttentionScores(self, decoder, nothing, stops=False)
        width = scores.logits()[0].shape[1]
        return [
            Hearing(text, text, decoded.ids, room, width)
            for decoded, text, room in zip(
                scores.greedy, scores.readings(), scores.rooms, strict=True
            )
        ]


class AttentionScores(Scores):
    """The only path is the tokens themselves, and then the end token."""

    def __init__(
        self, model: AttentionBackend, decoder: Decoder, tokens: Tokens, *, stops: bool
    ) -> None:
        super().__init__(model.vocabulary, tokens, decoder.tolerance)
        self._model, self._decoder, self._end = model, decoder, model.vocabulary.blank
        sequences, (rows, count) = tokens.tolist(), tokens.ids.shape
        self.rooms, self._stops = decoder.rooms or [model.most_tokens] * rows, stops
        for ids, room in zip(sequences, self.rooms, strict=True):
            require_fit(model, ids, room, sys.maxsize)
        logits = decoder.logits(list(range(rows)), tokens.ids, 0).float()
        if logits.ndim != 3 or logits.shape[:2] != (rows, count + 1):
            raise BackendError(
                f"{model.name} must decode ids of {(rows, count)} to ({rows}, {count + 1}, tokens) "
                f"logits, not {tuple(logits.shape)}"
            )
        require_finite(model.name, logits)
        self._logits, self._real = logits, length_mask(tokens.lengths + 1, count + 1)
        is_token = length_mask(tokens.lengths, count + 1)
        self._wanted = functional.pad(tokens.ids, (0, 1)).where(is_token, self._end)

    def nll(self, temperature: float = 1.0, *, words_only: bool = False) -> Tensor:
        return self._by_token(temperature, words_only).sum(dim=1)

    def by_word(self, temperature: float = 1.0, readings: Sequence[Reading] = ()) -> Tensor:
        scores, sequences = self, [list(reading.ids) for reading in readings]
        if readings and sequences != self.tokens.tolist():
            tokens = Tokens.of(sequences, self._wanted.device)
            scores = AttentionScores(self._model, self._decoder, tokens, stops=True)
        return summed_by_word(scores._by_token(temperature, True), scores.tokens, self.vocabulary)

    def _by_token(self, temperature: float, words_only: bool) -> Tensor:
        logits, counted = self._logits.clamp(min=-1e4) / temperature, self._real
        if words_only and (kin := kin_of(self.vocabulary, logits)) is not None:
            own = kin[self._wanted]
            harmless = (kin == own[..., None]) | (kin == NO_WORD)
            counted = counted & (own != NO_WORD)
            # From the odds, which keep their digits where the model is all but certain.
            good, bad = (logits.where(part, -1e5).logsumexp(2) for part in (harmless, ~harmless))
            return functional.softplus(bad - good).where(counted, 0)
        return -logits.log_softmax(dim=-1).gather(2, self._wanted[..., None])[..., 0] * counted

    def margins(self, path: Tensor | None = None) -> Tensor:
        wanted = one_hot(self._wanted, self._logits.shape[2])
        return rival_lead(self._logits.clamp(min=-1e4), wanted).where(self._real, -torch.inf)

    def path(self) -> Tensor:
        return self._wanted

    def follows(self) -> Tensor:
        with torch.no_grad():
            return (self.margins() <= -self._tie).all(dim=1)

    def logits(self) -> list[Tensor]:
        return [
            row[: n + 1] for row, n in zip(self._logits, listed(self.tokens.lengths), strict=True)
        ]

    def glance(self) -> str:
        best = self.logits()[0].argmax(dim=-1).tolist()
        return self.vocabulary.decode(list(itertools.takewhile(self._end.__ne__, best)))

    def _decode(self, rows: list[int], contrary: bool) -> list[Decoded]:
        guesses, forced = self.tokens.tolist(), self.logits()
        return [self._generate(row, guesses[row], forced[row], contrary) for row in rows]

    def _generate(self, row: int, guess: list[int], logits: Tensor, contrary: bool) -> Decoded:
        """Greedy decoding, which checks a guess at the next tokens in one pass of the decoder.

        The choices are sure up to the first that differs from the guess; the rest are the next
        guess. A transcript that is nearly the goal's thus takes few passes.
        """
        short = _MOST_GROWTH * len(guess) + _MOST_EXTRA
        most = min(self.rooms[row], short) if self._stops else self.rooms[row]
        sure: list[int] = []
        met_a_tie = False
        while True:
            chosen, tied = torch.stack(choose(logits, self._tie, contrary)).tolist()
            for place, token in enumerate(chosen):
                met_a_tie |= bool(tied[place])
                if token == self._end or len(sure) == most:
                    return Decoded(sure, met_a_tie)
                sure.append(token)
                if guess[place : place + 1] != [token]:
                    break
            guess = chosen[place + 1 :][: min(_LOOK_AHEAD, most - len(sure))]
            ids = sent([sure + guess], self._wanted.device)
            logits = self._decoder.logits([row], ids, len(sure))[0]
