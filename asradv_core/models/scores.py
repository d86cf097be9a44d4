"""One pass through a model, as attacks see it whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor

from asradv_core.errors import BackendError
from asradv_core.host import listed, sent
from asradv_core.text.vocabulary import Vocabulary

NEAR_TIE = 0.01
"""A lead of one logit over another that another machine's rounding may reverse."""

Judge = Callable[[list[int]], list[str]]
"""The transcripts of the numbered rows."""


class Tokens(NamedTuple):
    """One token sequence a row, padded."""

    ids: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], device: torch.device) -> "Tokens":
        counts = list(map(len, sequences))
        most = max(counts)
        padded = [[*ids, *[0] * (most - len(ids))] for ids in sequences]
        return cls(sent(padded, device, torch.long), sent(counts, device))

    def tolist(self) -> list[list[int]]:
        return [ids[:n] for ids, n in zip(listed(self.ids), listed(self.lengths), strict=True)]


class Decoded(NamedTuple):
    """What greedy decoding gave for one row."""

    ids: list[int]
    met_a_tie: bool
    frames: Sequence[int] = ()
    """For CTC and transducers, where each token begins."""


class Reading(Protocol):
    """A `Decoded`, or a clean clip's `Hearing`."""

    @property
    def ids(self) -> Sequence[int]: ...
    @property
    def frames(self) -> Sequence[int]: ...


class Scores(ABC):
    """What one model made of a batch, given the tokens of each row's goal.

    A loss gets one of these and returns a value for each row, such as `scores.nll()`. The same
    methods serve CTC, attention and transducer models. The tokens are the target's, or in an
    untargeted attack those of the text to get away from.

    Attributes:
        tokens: their padded `ids`, and their `lengths`.
        vocabulary: the model's.
        judge: None if the model is judged by this pass's greedy decoding. Otherwise a function
            that has the model's own decoder transcribe the numbered rows.
    """

    reads_cheaply: ClassVar[bool] = False
    """Whether `readings` costs next to nothing beside the pass."""

    def __init__(self, vocabulary: Vocabulary, tokens: Tokens, tolerance: float) -> None:
        self.vocabulary, self.tokens = vocabulary, tokens
        self.tolerance = tolerance
        self.judge: Judge | None = None
        self._tie = max(tolerance, NEAR_TIE)

    @abstractmethod
    def nll(self, temperature: float = 1.0, *, words_only: bool = False) -> Tensor:
        """(rows,): the negative log-likelihood of the tokens, summed over the utterance.

        Args:
            temperature: divides the logits. Above 1 it gives a gradient where the model is certain.
            words_only: a change of capitals or punctuation costs nothing.
        """

    @abstractmethod
    def by_word(self, temperature: float = 1.0, readings: Sequence[Reading] = ()) -> Tensor:
        """(rows, words): the negative log-likelihood of each word, padded with zeros.

        Capitals and punctuation cost nothing. A word near zero stands firmly.

        Args:
            temperature: as in `nll`.
            readings: a transcript for each row, such as `greedy`, in place of the tokens.
        """

    @abstractmethod
    def margins(self, path: Tensor | None = None) -> Tensor:
        """(rows, choices): by how much the best other logit leads at each choice along a path.

        Where all of a row's are negative, greedy decoding takes that path. Padding is -inf.

        Args:
            path: the `path()` of an earlier pass. By default, the likeliest way to the tokens.
        """

    @abstractmethod
    def path(self) -> Tensor:
        """The decoder's choices in rows that give their tokens, for `margins` of later passes."""

    @abstractmethod
    def follows(self) -> Tensor:
        """(rows,): whether greedy decoding gives the tokens, and not by a near tie."""

    @abstractmethod
    def logits(self) -> list[Tensor]:
        """For each row (places, tokens): its frames, its decoder's steps or its lattice's nodes."""

    @abstractmethod
    def glance(self) -> str:
        """Roughly the first row's transcript, at no cost. It is for progress bars."""

    @abstractmethod
    def _decode(self, rows: list[int], contrary: bool) -> list[Decoded]:
        """Greedy decoding; if `contrary`, with each near tie going the other way."""

    def spread_nll(self, temperature: float, like: Sequence[Reading], slack: float) -> Tensor:
        """`nll`, favouring ways to the tokens that spread them over time as `like` spreads its own.

        Only a transducer needs that. `slack` is how far they may stray for free, in tokens.
        """
        return self.nll(temperature)

    def expected_words(self, temperature: float = 1.0) -> Tensor:
        """(rows,): a smooth count of the words heard. Only CTC has one; the others give zero."""
        return torch.zeros_like(self.tokens.lengths, dtype=torch.float32)

    def readings(self) -> list[str]:
        """Each row's greedy transcript. It reuses the encoder's output, and is made only once."""
        return [self.vocabulary.decode(decoded.ids) for decoded in self.greedy]

    def variants(self) -> list[list[str]]:
        """For each row its reading, and the one with near ties reversed if it met any."""
        found = [[text] for text in self.readings()]
        tied = [row for row, decoded in enumerate(self.greedy) if decoded.met_a_tie]
        with torch.no_grad():
            for row, other in zip(tied, self._decode(tied, True) if tied else [], strict=True):
                found[row].append(self.vocabulary.decode(other.ids))
        return found

    @cached_property
    def greedy(self) -> list[Decoded]:
        """The tokens behind `readings`."""
        with torch.no_grad():
            return self._decode(list(range(len(self.tokens.ids))), False)


def summed_by_word(by_token: Tensor, tokens: Tokens, vocabulary: Vocabulary) -> Tensor:
    """From (rows, tokens) to (rows, words)."""
    words = list(map(vocabulary.words_in, tokens.tolist()))
    most = max(map(len, words))
    owners = torch.full(by_token.shape, most)
    for row, own in enumerate(words):
        for number, places in enumerate(own):
            owners[row, places.start : places.stop] = number
    summed = by_token.new_zeros(len(words), most + 1)
    return summed.scatter_add(1, sent(owners, by_token.device), by_token)[:, :most].float()


def choose(logits: Tensor, tie: float, contrary: bool) -> tuple[Tensor, Tensor]:
    """Greedy decoding's choice along the last axis, and whether it was a near tie."""
    top, best = logits.topk(2, dim=-1), logits.argmax(dim=-1)
    tied = top.values[..., 0] - top.values[..., 1] < tie
    other = (top.indices.sum(dim=-1) - best).clamp(0, logits.shape[-1] - 1)
    return other.where(tied, best) if contrary else best, tied


def rival_lead(logits: Tensor, wanted: Tensor) -> Tensor:
    """Along the last axis, the best logit that is not wanted minus the best that is."""
    best_wanted = logits.masked_fill(~wanted, -torch.inf).amax(dim=-1)
    return logits.masked_fill(wanted, -torch.inf).amax(dim=-1) - best_wanted


def one_hot(ids: Tensor, width: int) -> Tensor:
    return ids[..., None] == torch.arange(width, device=ids.device)


def kin_of(vocabulary: Vocabulary, logits: Tensor) -> Tensor | None:
    """The vocabulary's `kin`, if it has any, with a number for each logit."""
    if vocabulary.kin is None:
        return None
    known = torch.from_numpy(vocabulary.kin[: logits.shape[-1]])
    others = len(vocabulary.kin) + 1 + torch.arange(logits.shape[-1] - len(known))
    return sent(torch.cat([known, others]), logits.device)


def require_finite(name: str, logits: Tensor) -> None:
    # A token may be ruled out with -inf; NaN and +inf reach the maximum.
    if not logits.detach().amax(dim=-1).isfinite().all():
        raise BackendError(f"{name} gave NaN or infinite logits; run `asradv check` on it")
