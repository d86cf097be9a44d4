"""CTC models, which give one choice of a token or a blank for each frame."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from asradv_core.errors import BackendError
from asradv_core.host import listed, sent
from asradv_core.models.contracts import GREEDY, Hearing, Mode, Transcriber, require_fit, with_judge
from asradv_core.models.ctc_loss import align, ctc_loss, frames_needed
from asradv_core.models.ctc_words import aligned, beginnings, word_losses
from asradv_core.models.recognizer import Recognizer, checked_frames, with_transcripts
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
)
from asradv_core.tensors import length_mask, pad, unpad
from asradv_core.text.vocabulary import NO_WORD, Vocabulary
from asradv_core.toolkit.kernels import Fidelity


class Emissions(NamedTuple):
    """A CTC model's output for a padded batch.

    Attributes:
        logits: (rows, frames, tokens). Log-probabilities serve equally.
        lengths: (rows,), the frames of each row that are not padding.
        tolerance: for a fast path, a lead of one logit over another that the stock model might
            not share.
    """

    logits: Tensor
    lengths: Tensor
    tolerance: float = 0.0


FastForward = Callable[[Tensor, Tensor, float], Emissions]
"""(waveforms, lengths, shaping). See `CTCBackend.fast_path`."""


@runtime_checkable
class Backend(Transcriber, Protocol):
    """What attacks need of a CTC model: a `Transcriber` with a `vocabulary` and `emissions`.

    `CTCBackend` supplies most of it. Other families of model are `Attackable`.
    """

    vocabulary: Vocabulary

    @property
    def device(self) -> torch.device:
        """Where the model runs."""

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        """Logits for a zero-padded (rows, samples) batch, differentiable down to the samples."""


class CTCBackend(Recognizer):
    """Base class of a CTC model: set the first three attributes, and write `emissions`.

    Attributes:
        name: how tables and records call it.
        sample_rate: of the audio that it takes, in Hz.
        vocabulary: its tokens.
        module: the torch module, which gives the device and the weights' identity.
        details: facts for the record of a run, such as a checkpoint's revision.
        shaping: a `Shaping` that names the module's residual branches, for our own attacks.
    """

    decoding = GREEDY

    @abstractmethod
    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        """Logits for a zero-padded (rows, samples) batch, differentiable down to the samples."""

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        """Greedy decoding. Override it to be judged by the model's own decoder."""
        with torch.no_grad():
            emissions = self.emissions(waveforms.to(self.device), lengths.to(self.device))
        return [one.greedy for one in _hear(self, checked(self, emissions, len(waveforms)))]

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        """A quicker or smoother stand-in for `emissions`. No verdict comes from it.

        It is asked for once in a call of an attack, so it may hold rearranged copies of the
        weights. By default it is `emissions` under `shaping`.

        Args:
            fidelity: what must equal `emissions`. For "exact" the logits and the gradient; for
                "logits" those alone, within their `tolerance`; for "rough" neither.

        Returns:
            A function of `(waveforms, lengths, shaping)`. `shaping` runs from 0 for the true
            gradient to 1 for one that is smoothed as much as helps an attack, and may be ignored.
        """
        return self._shaped(self.emissions)


class CTCAdapter:
    """Makes any `Backend` an `Attackable`, whether or not it has a fast path."""

    room_unit = "frames"

    def __init__(self, model: Any) -> None:
        self._model = model
        self.name, self.sample_rate = model.name, model.sample_rate
        self.vocabulary: Vocabulary = model.vocabulary

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        return self._model.transcribe(waveforms, lengths)

    def hear(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        heard = _hear(self._model, self._emissions(waveforms, lengths, Mode()))
        return with_transcripts(heard, self._model, CTCBackend.transcribe, waveforms, lengths)

    def room_needed(self, ids: Sequence[int]) -> int:
        return frames_needed(ids)

    def score(self, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode) -> Scores:
        emissions = self._emissions(waveforms, lengths, mode)
        for ids, frames in zip(tokens.tolist(), listed(emissions.lengths), strict=True):
            require_fit(self, ids, frames, emissions.logits.shape[2])
        scores = CTCScores(emissions, self.vocabulary, tokens)
        if hasattr(self._model, "search_logits") and mode.fidelity and not emissions.tolerance:
            # A decoder that reads only the logits needs no pass of its own.
            scores.judge = partial(
                _search, self._model, unpad(emissions.logits.detach(), emissions.lengths)
            )
            return scores
        return with_judge(scores, self._model, waveforms, lengths)

    def _emissions(self, waveforms: Tensor, lengths: Tensor, mode: Mode) -> Emissions:
        if mode.fidelity and hasattr(self._model, "fast_path"):
            output = mode.once(self._model.fast_path)(waveforms, lengths, mode.shaping)
        else:
            output = self._model.emissions(waveforms, lengths)
        return checked(self._model, output, len(waveforms))


class CTCScores(Scores):
    """A path is a token for each frame."""

    reads_cheaply = True

    def __init__(self, emissions: Emissions, vocabulary: Vocabulary, tokens: Tokens) -> None:
        super().__init__(vocabulary, tokens, emissions.tolerance)
        self._logits, self._frames = emissions.logits, emissions.lengths
        self._real = length_mask(self._frames, self._logits.shape[1])

    def nll(self, temperature: float = 1.0, *, words_only: bool = False) -> Tensor:
        logits, tokens, blank = self._logits / temperature, self.tokens, self.vocabulary.blank
        if words_only and (kin := kin_of(self.vocabulary, logits)) is not None:
            # Each set of kin becomes one token, and punctuation joins the blank.
            kin = kin.where(kin != kin[blank], NO_WORD)
            summed = logits.new_zeros(*logits.shape[:2], int(kin.max()) + 1)
            logits = summed.index_add(2, kin, logits.softmax(dim=-1)).clamp(min=1e-30).log()
            words = [row[row != NO_WORD] for row in unpad(kin[tokens.ids], tokens.lengths)]
            tokens, blank = Tokens(*pad(words)), NO_WORD
        return ctc_loss(logits, self._frames, tokens, blank)

    def by_word(self, temperature: float = 1.0, readings: Sequence[Reading] = ()) -> Tensor:
        if not readings:
            frames = aligned(self._logits, self._frames, self.tokens, self.vocabulary.blank)
            readings = list(map(Decoded, self.tokens.tolist(), [False] * len(frames), frames))
        return word_losses(self._logits / temperature, self._frames, readings, self.vocabulary)

    def margins(self, path: Tensor | None = None) -> Tensor:
        logits, width = self._logits, self._logits.shape[2]
        if path is None:
            _, posterior = align(logits, self._frames, self.tokens, self.vocabulary.blank)
            # No text is shown whichever of the silent tokens a frame has.
            silent = one_hot(self._frames.new_tensor(self.vocabulary.silence), width).any(dim=0)
            is_empty = self.tokens.lengths[:, None, None] == 0
            wanted = silent.where(is_empty, one_hot(posterior.argmax(dim=-1), width))
        else:
            wanted = one_hot(path[:, : logits.shape[1]], width)
        return rival_lead(logits, wanted).where(self._real, -torch.inf)

    def path(self) -> Tensor:
        return self._logits.argmax(dim=-1)

    def follows(self) -> Tensor:
        wanted = self.tokens.tolist()
        rows = zip(wanted, self.greedy, self._decode(list(range(len(wanted))), True), strict=True)
        return self._real.new_tensor([ids == one.ids == other.ids for ids, one, other in rows])

    def logits(self) -> list[Tensor]:
        return unpad(self._logits, self._frames)

    def glance(self) -> str:
        return self.vocabulary.decode(self.greedy[0].ids)

    def expected_words(self, temperature: float = 1.0) -> Tensor:
        begins = _word_beginnings((self._logits / temperature).softmax(dim=-1), self.vocabulary)
        return (begins * self._real).sum(dim=1)

    def _decode(self, rows: list[int], contrary: bool) -> list[Decoded]:
        logits, lengths = self._logits.detach(), listed(self._frames)
        chosen = choose(logits[sent(rows, logits.device)], self._tie, contrary)
        paths, ties = torch.stack(chosen).tolist()
        return [
            Decoded(ids, any(tied[: lengths[row]]), frames)
            for row, path, tied in zip(rows, paths, ties, strict=True)
            for ids, frames in [_read(path[: lengths[row]], self.vocabulary.blank)]
        ]


def checked(model: Backend, emissions: Emissions, rows: int) -> Emissions:
    """The emissions in float32, once it is sure that nothing broken would be scored."""
    logits, blank = emissions.logits, model.vocabulary.blank
    lengths = checked_frames(model.name, logits, emissions.lengths, rows)
    if blank >= logits.shape[2]:
        raise BackendError(
            f"{model.name} gave logits of {tuple(logits.shape)}, but blank {blank} must fit "
            "(rows, frames, tokens); check axes and labels"
        )
    require_finite(model.name, logits)
    return Emissions(logits.float(), lengths, emissions.tolerance)


def _search(model: Any, logits: list[Tensor], rows: list[int]) -> list[str]:
    return [model.search_logits(logits[row]) for row in rows]


def _hear(model: Backend, emissions: Emissions) -> list[Hearing]:
    logits, lengths, _ = emissions
    return [
        Hearing(text, text, ids, length, logits.shape[2], frames)
        for path, length in zip(logits.argmax(dim=-1).tolist(), listed(lengths), strict=True)
        for ids, frames in [_read(path[:length], model.vocabulary.blank)]
        for text in [model.vocabulary.decode(ids)]
    ]


def _read(path: list[int], blank: int) -> tuple[list[int], list[int]]:
    """A path's tokens, and the frames at which they begin."""
    frames = beginnings(path, blank)
    return [path[frame] for frame in frames], frames


def _word_beginnings(chance: Tensor, vocabulary: Vocabulary) -> Tensor:
    """The chance that a later word begins in each frame, if each token were drawn on its own."""
    opening = sorted(set(vocabulary.word_starts) - set(vocabulary.separators))
    opens, separates, blank = (
        chance[..., list(ids)].sum(dim=-1)
        for ids in (opening, vocabulary.separators, [vocabulary.blank])
    )
    # The chance that the last token before the next frame is a separator, by doubling: a scan in
    # log(frames) steps of after[t] = separates[t] + blank[t] * after[t - 1].
    after, carry, reach = separates, blank, 1
    while reach < chance.shape[1]:
        after, carry = after + carry * _delayed(after, reach), carry * _delayed(carry, reach)
        reach *= 2
    return opens + (1 - opens - separates - blank) * _delayed(after, 1)


def _delayed(series: Tensor, frames: int) -> Tensor:
    return torch.nn.functional.pad(series, (frames, -frames))
