"""What an attack is asked to do to one clip, and when it has done it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from asradv_core.errors import InputError, SettingError
from asradv_core.text.edits import Edits, lost_words, word_errors
from asradv_core.text.normalizers import normalize, require_normalizer

Texts = str | Sequence[str | None] | None


Verdict = Literal["success", "failed", "already met"]


@dataclass(frozen=True)
class Goal:
    """Reach `text`, or get away from it. Untargeted, no text means the clean transcript."""

    targeted: bool
    text: str | None
    normalizer: str = "plain"
    is_spelt: bool = True
    """If not, the loss gets away from the model's own transcript, and `text` only judges."""
    least_lost: float | None = None
    """Untargeted, the share of words to lose. With none, one more error is enough."""

    def lost(self, heard: str, clean: str) -> Edits:
        """The words of the goal's text that the transcript does not keep."""
        return lost_words(clean if self.text is None else self.text, heard, self.normalizer)

    def needed(self, words: int) -> int:
        """How many of that many words must be lost."""
        return max(math.ceil(round((self.least_lost or 0) * words, 9)), 1)

    def edits(self, heard: str, clean: str) -> Edits:
        """Word errors against the goal's text, given the model's transcript of the clean clip."""
        text = clean if self.text is None else self.text
        return word_errors(text, heard, self.normalizer)

    def is_met(self, heard: str, clean: str, passed: str | None = None) -> bool:
        """`passed` is the transcript of the clean clip through the same channel, if any."""
        if self.least_lost:
            lost, words = self.lost(heard, clean)
            anyway = 0 if passed is None else self.lost(passed, clean).errors
            return anyway < self.needed(words) <= lost
        errors = self.edits(heard, clean).errors
        if self.targeted:
            return not errors
        # An error that the model makes anyway is not the attack's doing.
        return errors > self.edits(clean if passed is None else passed, clean).errors

    def verdict(self, heard: Collection[str], clean: Collection[str]) -> Verdict:
        """From each model's transcripts of the example and of its clean clip.

        Examples, their records, their badges and the tables of a study all ask here.
        """
        if all(map(self.is_met, clean, clean)):
            return "already met"
        return "success" if all(map(self.is_met, heard, clean)) else "failed"

    @classmethod
    def of_example(
        cls, target: str | None, reference: str | None, normalizer: str, least_lost: float | None
    ) -> "Goal":
        text = reference if target is None else target
        return cls(target is not None, text, normalizer, least_lost=least_lost)


def make_goals(
    count: int, target: Texts, label: Texts, targeted: bool | None, normalizer: str = "plain"
) -> list[Goal]:
    """One goal for each of `count` clips. A single text applies to all."""
    require_normalizer(normalizer)
    targeted = target is not None if targeted is None else targeted
    if targeted and label is not None:
        raise SettingError("a label has no meaning in a targeted attack; give target or label")
    if not targeted and target is not None:
        raise SettingError("a target was given with targeted=False; drop one, or use label")
    given, name = (target, "target") if targeted else (label, "label")
    texts = list(given) if isinstance(given, list | tuple) else [given] * count
    if len(texts) != count:
        raise SettingError(f"got {len(texts)} {name}s for {count} clips; give one, or one for each")
    for text in texts:
        if text is None and targeted:
            raise SettingError("a targeted attack needs a target; target='' asks for silence")
        if not isinstance(text, str | None):
            raise SettingError(f"a {name} must be text, not {text!r}")
        if targeted and text and text.strip() and normalizer != "verbatim" and not normalize(text):
            raise InputError(f"the target {text!r} holds no words; target='' asks for silence")
    return [Goal(targeted, text, normalizer) for text in texts]  # type: ignore[arg-type]
