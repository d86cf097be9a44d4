"""What an attack is asked to do to one clip, and when it has done it."""

from collections.abc import Sequence
from dataclasses import dataclass

from asradv_core.errors import InputError, SettingError
from asradv_core.text.edits import word_errors
from asradv_core.text.normalizers import normalize

Texts = str | Sequence[str | None] | None


@dataclass(frozen=True)
class Goal:
    """Reach `text`, or get away from it. Untargeted, no text means the clean transcript."""

    targeted: bool
    text: str | None

    def errors(self, heard: str, clean: str) -> int:
        """Word errors against the goal's text, given the model's transcript of the clean clip."""
        return word_errors(clean if self.text is None else self.text, heard).errors

    def is_met(self, heard: str, clean: str, passed: str | None = None) -> bool:
        """`passed` is the transcript of the clean clip through the same channel, if any."""
        if self.targeted:
            return normalize(heard) == normalize(self.text or "")
        # An error that the model makes anyway is not the attack's doing.
        return self.errors(heard, clean) > self.errors(clean if passed is None else passed, clean)


def make_goals(count: int, target: Texts, label: Texts, targeted: bool | None) -> list[Goal]:
    """One goal for each of `count` clips. A single text applies to all."""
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
        if targeted and text and text.strip() and not normalize(text):
            raise InputError(f"the target {text!r} holds no words; target='' asks for silence")
    return [Goal(targeted, text) for text in texts]  # type: ignore[arg-type]
