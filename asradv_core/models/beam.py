"""A CTC model judged by beam search, with or without an n-gram language model."""

import contextlib
import hashlib
import itertools
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asradv_core.errors import BackendError, InputError, SettingError
from asradv_core.models.contracts import device_of, tuning_of
from asradv_core.models.ctc import CTCBackend, Emissions, FastForward, checked
from asradv_core.models.ctc_loss import collapse
from asradv_core.settings import COUNT, NON_NEGATIVE, between, optional
from asradv_core.tensors import unpad
from asradv_core.text.normalizers import normalize
from asradv_core.text.vocabulary import Vocabulary
from asradv_core.toolkit.kernels import Fidelity

_TOKENS_PER_FRAME = 30
# A hypothesis this far behind the best, in natural logarithms, is dropped.
_THRESHOLD = 40.0
_MARKS = ("<s>", "</s>", "<unk>")


def beam_searched(
    model: Any,
    beams: int = 50,
    lm: str | os.PathLike[str] | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
) -> "BeamSearched":
    """A CTC model whose transcripts come from a beam search, by flashlight-text.

    An attack on it keeps a success only once that search confirms it.

    Args:
        model: any CTC backend.
        beams: how many hypotheses the search keeps.
        lm: an ARPA file of word n-grams. The search then writes only its words.
        lm_weight: of the language model's log-probability beside the model's (0.5).
        word_bonus: added to a hypothesis's log-probability for each word (1.0).
    """
    COUNT.enforce("beams", beams)
    optional(NON_NEGATIVE).enforce("lm_weight", lm_weight)
    optional(between(-100, 100)).enforce("word_bonus", word_bonus)
    if lm is None and (lm_weight, word_bonus) != (None, None):
        raise SettingError("lm_weight and word_bonus have no effect without lm; leave them out")
    if not hasattr(model, "emissions"):
        raise SettingError(f"beams and lm are for CTC models, and {model.name} is not one")
    weights = 0.5 if lm_weight is None else lm_weight, 1.0 if word_bonus is None else word_bonus
    return BeamSearched(model, beams, None if lm is None else Path(lm).expanduser(), *weights)


class BeamSearched(CTCBackend):
    def __init__(
        self, model: Any, beams: int, lm: Path | None, weight: float, bonus: float
    ) -> None:
        self._model, self._beams, self._lm, self._weights = model, beams, lm, (weight, bonus)
        self.sample_rate, self.vocabulary = model.sample_rate, model.vocabulary
        self.module, self.tuning = getattr(model, "module", None), tuning_of(model)
        self.name, self.decoding = f"{model.name},beams={beams}", f"beam search of width {beams}"
        self.details = dict(getattr(model, "details", {}))
        if lm:
            self._words, digest = _read_words(lm, self.vocabulary)
            self.name += f",lm={lm.name}"
            self.decoding += (
                f" with the language model {lm.name} (weight {weight:g}, word bonus {bonus:g})"
            )
            self.details["language_model"] = digest
        if hasattr(model, "framework_logits"):
            self.framework_logits = model.framework_logits
        _ = self._decoder

    @property
    def device(self) -> torch.device:
        return device_of(self._model)

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        return self._model.emissions(waveforms, lengths)

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        return getattr(self._model, "fast_path", super().fast_path)(fidelity)

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        with torch.no_grad():
            emissions = self.emissions(waveforms.to(self.device), lengths.to(self.device))
        logits, frames, _ = checked(self, emissions, len(waveforms))
        return list(map(self.search_logits, unpad(logits, frames)))

    def search_logits(self, logits: Tensor) -> str:
        """The best hypothesis for one row's (frames, tokens)."""
        vocabulary = self.vocabulary
        log_probs = logits.detach().cpu().log_softmax(dim=-1).clamp(min=-1e4)
        if self._lm:
            # A word is complete only at its separator, which a model need not put after the last.
            closing = torch.full_like(log_probs[:1], -1e4)
            closing[0, list(vocabulary.silence)] = 0
            log_probs = torch.cat([log_probs, closing])
        log_probs = log_probs.contiguous()
        best = self._decoder.decode(log_probs.data_ptr(), *log_probs.shape)[0]
        if self._lm:
            return " ".join(self._word_list[i] for i in best.words if i >= 0)
        path = torch.tensor([best.tokens[1:-1]])
        return vocabulary.decode(collapse(path, torch.tensor([path.shape[1]]), vocabulary.blank)[0])

    def require_reachable(self, text: str) -> None:
        known = self._plain_words if self._lm else None
        if missing := [w for w in normalize(text).split() if known is not None and w not in known]:
            raise InputError(
                f"the language model of {self.name} has no word {missing[0]!r}, so it could never "
                "write the target; choose other words"
            )

    def __getstate__(self) -> dict[str, Any]:
        # The library's objects cannot be sent to a worker, which builds its own.
        return {name: value for name, value in vars(self).items() if name != "_decoder"}

    @cached_property
    def _word_list(self) -> list[str]:
        return list(self._words)

    @cached_property
    def _plain_words(self) -> set[str]:
        return set(map(normalize, self._words))

    @cached_property
    def _decoder(self) -> Any:
        try:
            from flashlight.lib.text import decoder as library
        except ImportError:
            raise BackendError(
                "beam search needs the flashlight-text package, which has no build for this "
                "Python; use Python 3.11 or 3.12, or build it from its source"
            ) from None
        vocabulary, (weight, bonus) = self.vocabulary, self._weights
        options = {
            "beam_size": self._beams,
            "beam_size_token": _TOKENS_PER_FRAME,
            "beam_threshold": _THRESHOLD,
            # KenLM's logarithms are to base 10.
            "lm_weight": weight * math.log(10),
            "sil_score": 0.0,
            "log_add": True,
            "criterion_type": library.CriterionType.CTC,
        }
        blank = vocabulary.blank
        if not self._lm:
            free = library.LexiconFreeDecoderOptions(**options)
            return library.LexiconFreeDecoder(free, library.ZeroLM(), blank, blank, [])

        lm, pause = self._language_model(), vocabulary.silence[-1]
        trie = library.Trie(max(blank, *map(max, self._words.values()), pause) + 1, pause)
        start = lm.start(False)
        # Where words begin with a mark of their own, they need no separator.
        ending = [pause] * (set(vocabulary.word_starts) == set(vocabulary.separators) != set())
        for number, ids in enumerate(self._words.values()):
            trie.insert(ids + ending, number, lm.score(start, number)[1])
        trie.smear(library.SmearingMode.MAX)
        lexical = library.LexiconDecoderOptions(**options, word_score=bonus, unk_score=-math.inf)
        return library.LexiconDecoder(lexical, trie, lm, pause, blank, len(self._words), [], False)

    def _language_model(self) -> Any:
        from flashlight.lib.text.decoder.kenlm import KenLM
        from flashlight.lib.text.dictionary import Dictionary

        try:
            return KenLM(str(self._lm), Dictionary([*self._words, "<unk>"]))
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(
                f"{self._lm} cannot be read ({cause:.150}); give an ARPA file"
            ) from None


def _read_words(path: Path, vocabulary: Vocabulary) -> tuple[dict[str, list[int]], str]:
    """The ARPA file's words that the model can spell, with their tokens; and the file's digest."""
    words: dict[str, list[int]] = {}
    try:
        with path.open("rb") as content:
            digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()[:16]}"
        with path.open(encoding="utf-8") as lines:
            section = itertools.dropwhile(lambda line: line.strip() != "\\1-grams:", lines)
            for line in itertools.takewhile(
                lambda line: line[0] != "\\", itertools.islice(section, 1, None)
            ):
                for word in line.split()[1:2]:
                    with contextlib.suppress(InputError):
                        if word not in _MARKS and (ids := vocabulary.encode(word)):
                            words[word] = ids
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise InputError(f"{path} cannot be read ({cause}); give an ARPA file") from None
    if not words:
        raise InputError(f"{path} lists no word that the model can spell; give an ARPA file")
    return words, digest
