"""The backend contract, as named checks. Each raises `Violation` with the cause, or `Skipped`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from asradv_core.attacks.bim import BIM
from asradv_core.audio.clip import Audio
from asradv_core.models.contracts import Attackable, Mode
from asradv_core.models.scores import Scores, Tokens
from asradv_core.models.use import as_attackable, is_attackable
from asradv_core.tensors import checksums, pad
from asradv_core.text.normalizers import normalize

# Of the logits' spread: room for float32 sums in another order, and no more.
_LOGIT_SLACK = 2e-3
# Rounding flips a few ReLUs, which a deep network amplifies.
_GRADIENT_SLACK = 0.1
_SLOPE_SLACK = 0.15
_NUDGES = [10 ** (-half / 2) for half in range(3, 12)]


class Violation(AssertionError):
    """The backend breaks the contract."""


class Skipped(Exception):
    """The check does not apply to this backend."""


@dataclass
class Subject:
    """A model, and clips of unequal length on its device."""

    model: Any
    rows: list[Tensor]

    @property
    def attackable(self) -> Attackable:
        if not is_attackable(self.model):
            raise Skipped("it only transcribes")
        return as_attackable(self.model)

    def score(
        self, rows: list[Tensor], mode: Mode | None = None, ids: Sequence[int] | None = None
    ) -> Scores:
        """By default the stock model's scores of `word`."""
        ids = self.ids if ids is None else ids
        tokens = Tokens.of([ids] * len(rows), rows[0].device)
        return self.attackable.score(*pad(rows), tokens, mode or Mode())

    def logits(self, rows: list[Tensor]) -> list[Tensor]:
        with torch.no_grad():
            return self.score(rows).logits()

    def loss(self, row: Tensor) -> Tensor:
        return self.score([row]).nll().sum()

    def gradient(self, row: Tensor) -> Tensor:
        row = row.clone().requires_grad_()
        loss = self.loss(row)
        found = loss.requires_grad and torch.autograd.grad(loss, row, allow_unused=True)[0]
        if not isinstance(found, Tensor):
            raise Violation("no gradient reaches the audio; look for no_grad, detach() or NumPy")
        return found

    def require(self, attribute: str, otherwise: str) -> Any:
        if not hasattr(self.model, attribute):
            raise Skipped(otherwise)
        return getattr(self.model, attribute)

    @cached_property
    def width(self) -> int:
        with torch.no_grad():
            return self.attackable.hear(*pad(self.rows[:1]))[0].width

    @cached_property
    def word(self) -> str:
        """Two letters of the model's own alphabet, whatever its language."""
        vocabulary = self.attackable.vocabulary
        shown = (vocabulary.decode([i]) for i in range(self.width) if i != vocabulary.blank)
        letters = sorted({normalize(text) for text in shown if len(text) == 1 and text.isalpha()})
        _expect(bool(letters), "no token decodes to a letter")
        return "".join(letters[:2])

    @cached_property
    def ids(self) -> list[int]:
        return self.attackable.vocabulary.spell(self.word)


def untouched(subject: Subject) -> None:
    """A forward and a backward pass leave the model and the global random state as they were."""
    module = getattr(subject.model, "module", None)

    def snapshot() -> dict[str, Any]:
        state: dict[str, Any] = {"the global random state": torch.get_rng_state().tolist()}
        if module is not None:
            state |= {f"the mode of {n or 'it'}": m.training for n, m in module.named_modules()}
            state |= checksums(module)
            for name, weight in module.named_parameters():
                state[f"the gradient of {name}"] = weight.requires_grad, weight.grad is None
        return state

    before = snapshot()
    subject.model.transcribe(*pad(subject.rows[:1]))
    if is_attackable(subject.model):
        subject.gradient(subject.rows[0])
    changed = [name for name, value in snapshot().items() if before.get(name) != value]
    _expect(not changed, f"running it changed {', '.join(changed[:3])}")


def shapes(subject: Subject) -> None:
    """One text, and logits with a frame count, for each row; a longer row has more frames."""
    texts = subject.model.transcribe(*pad(subject.rows))
    _expect(
        len(texts) == len(subject.rows) and all(isinstance(text, str) for text in texts),
        f"transcribe must give one string for each row, not {texts!r:.80}",
    )
    if is_attackable(subject.model):
        counts = [len(logits) for logits in subject.logits(sorted(subject.rows, key=len))]
        # An attention model's logits follow the text, and not the clip.
        grows = counts == sorted(set(counts)) or set(counts) == {len(subject.ids) + 1}
        _expect(grows, f"ever longer rows have {counts} frames")


def repeatable(subject: Subject) -> None:
    """The same audio gives the same output."""
    _expect_same(subject, subject.rows[:1], subject.rows[:1], "on a second run (dropout? dither?)")


def independent(subject: Subject) -> None:
    """A row's output depends neither on its padding nor on its neighbours."""
    for shift in range(len(subject.rows)):
        rows = subject.rows[shift:] + subject.rows[:shift]
        _expect_same(subject, rows[:1], rows, "in a padded batch")


def gradient(subject: Subject) -> None:
    """The gradient is finite and not zero, and agrees with finite differences."""
    row = subject.rows[0]
    found = subject.gradient(row)
    _expect(bool(found.isfinite().all()), "the gradient is NaN or infinite")
    _expect(bool(found.any()), "the gradient is zero")
    along = found / found.norm()
    noises = torch.randn(3, len(row), generator=torch.Generator().manual_seed(0)).to(row)
    # Along noise that is square to the gradient, only a missing part of it changes the slope.
    for direction in (along, *(along + 0.5 * (n - (n @ along) * along) for n in noises)):
        slope = float(found @ direction)
        with torch.no_grad():
            ends = (
                (h, subject.loss(row + h * direction) - subject.loss(row - h * direction))
                for h in (nudge * float(row.norm() / direction.norm()) for nudge in _NUDGES)
            )
            # Too long a nudge meets curvature and too short a one rounding, so any may agree.
            agrees = any(abs(rise / (2 * h * slope) - 1) < _SLOPE_SLACK for h, rise in ends)
        _expect(agrees, "the gradient disagrees with finite differences; is a part of it cut?")


def silence(subject: Subject) -> None:
    """Digital silence, beside speech and alone, has a finite gradient."""
    row = subject.rows[0]
    for quiet in (torch.cat([torch.zeros_like(row), row]), torch.zeros_like(row)):
        _expect(
            bool(subject.gradient(quiet).isfinite().all()),
            "the gradient is NaN on digital silence; look for a square root or logarithm of zero",
        )


def text(subject: Subject) -> None:
    """Text survives encoding and decoding, in either case and with doubled letters."""
    width, vocabulary = subject.width, subject.attackable.vocabulary
    word = subject.word
    for phrase in (word, f"{word[0] * 2}{word}".upper(), f"{word} {word[::-1]}"):
        ids = vocabulary.encode(phrase)
        _expect(max(ids) < width, f"{phrase!r} needs token {max(ids)} of only {width} logits")
        _expect(
            normalize(vocabulary.decode(ids)) == normalize(phrase), f"{phrase!r} comes back changed"
        )
    _expect(vocabulary.decode([]) == "", "no tokens must decode to no text")


def framework(subject: Subject) -> None:
    """The logits equal those of the framework's own inference."""
    own = subject.require("framework_logits", "it has no framework_logits to compare with")
    for row, ours in zip(subject.rows, subject.logits(subject.rows), strict=True):
        clip = Audio(row.cpu().numpy(), subject.model.sample_rate)
        is_ctc = hasattr(subject.model, "emissions")
        theirs = own(clip) if is_ctc else own(clip, subject.ids).flatten(0, -2)
        _expect_close(ours, theirs.to(ours), "from the framework's own")


def fast_path(subject: Subject) -> None:
    """The fast path has the stock path's logits and, where it says so, its gradient."""
    subject.require("fast_path", "it has no fast path")
    expected = subject.logits(subject.rows)
    rows = [row.clone().requires_grad_() for row in subject.rows]
    for mode in (Mode("logits", 1.0), Mode("exact")):
        scores = subject.score(rows, mode)
        for ours, stock in zip(scores.logits(), expected, strict=True):
            _expect_close(ours.detach(), stock, "on the fast path", scores.tolerance)
    (found,) = torch.autograd.grad(scores.nll().sum(), rows[0])
    true = subject.gradient(subject.rows[0])
    gap = float((found - true).norm() / true.norm())
    _expect(gap <= _GRADIENT_SLACK, f"the exact fast path has another gradient, by {gap:.0%}")


@torch.no_grad()
def verdict(subject: Subject) -> None:
    """A step of an attack reads a clip as `transcribe` does, or else asks `transcribe`."""
    model = subject.attackable
    for row in subject.rows:
        (said,), (heard,) = model.transcribe(*pad([row])), model.hear(*pad([row]))
        own, other = subject.score([row], ids=heard.ids), subject.score([row])
        for text in (heard.transcript, *(own.judge([0]) if own.judge else own.readings())):
            _expect(
                normalize(text) == normalize(said),
                f"transcribe gives {said!r:.40} where an attack sees {text!r:.40}",
            )
        # A text that was cut off at the model's limit has no end to follow.
        is_sure = not own.greedy[0].met_a_tie and len(heard.ids) < heard.room
        _expect(bool(own.follows()) or not is_sure, "its own tokens do not count as a success")
        _expect(not other.follows() or subject.ids == heard.ids, "other tokens count as its own")


def descends(subject: Subject) -> None:
    """A few small steps toward a target lower its loss."""
    row = subject.rows[0]
    before = float(subject.loss(row).detach())
    moved = BIM(snr_db=40, norm=2, num_iter=4).on_batch(
        subject.model, row[None], target=subject.word
    )
    after = float(subject.loss(moved[0]).detach())
    _expect(after < before, f"the loss went from {before:.4g} to {after:.4g}")


# `untouched` is first, so that no other check has made the change that it looks for.
_IN_ORDER = (
    *(untouched, shapes, repeatable, independent, gradient),
    *(silence, text, framework, fast_path, verdict, descends),
)
CHECKS: dict[str, Callable[[Subject], None]] = {check.__name__: check for check in _IN_ORDER}


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


def _expect_same(subject: Subject, alone: list[Tensor], batch: list[Tensor], when: str) -> None:
    if is_attackable(subject.model):
        _expect_close(subject.logits(batch)[0], subject.logits(alone)[0], when)
    else:
        first, second = (subject.model.transcribe(*pad(rows))[0] for rows in (alone, batch))
        _expect(first == second, f"{first!r:.40} becomes {second!r:.40} {when}")


def _expect_close(found: Tensor, expected: Tensor, when: str, tolerance: float = 0.0) -> None:
    shapes = f"{tuple(found.shape)} against {tuple(expected.shape)}"
    _expect(found.shape == expected.shape, f"the logits' shape differs {when}: {shapes}")
    found, expected = (logits.log_softmax(dim=-1).clamp(min=-100) for logits in (found, expected))
    gap, spread = float((found - expected).abs().max()), float(expected.max() - expected.min())
    _expect(gap <= _LOGIT_SLACK * spread + 2 * tolerance, f"the logits differ by {gap:.2g} {when}")
