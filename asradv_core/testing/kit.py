"""Running the conformance checks, from pytest or from `asradv check`."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from asradv_core.audio.clip import as_clips
from asradv_core.errors import BackendError, first_line
from asradv_core.models.contracts import Transcriber, device_of
from asradv_core.settings import one_of
from asradv_core.testing.checks import CHECKS, Skipped, Subject, Violation

_SECONDS = 1.5
_SHARES = (0.62, 1.0, 0.37)


class Outcome(NamedTuple):
    """The result of one conformance check.

    Attributes:
        check: its name.
        status: "passed", "failed" or "skipped".
        detail: what held, or the cause of the failure or the skip.
    """

    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


def check_backend(model: Transcriber, *names: str, audio: Any = None) -> Iterator[Outcome]:
    """Check that a backend keeps the contract that attacks rely on.

    Args:
        model: of any family. The checks that need a gradient skip a model that only transcribes.
        names: of the `CHECKS` to run; by default, all.
        audio: a clip whose parts serve as input; by default, a synthetic vowel.

    Returns:
        An `Outcome` for each check, as it is run.
    """
    if not isinstance(model, Transcriber):
        raise BackendError(
            f"a {type(model).__name__} lacks name, sample_rate or transcribe; "
            "subclass CTCBackend, or use ModuleBackend"
        )
    for name in names:
        one_of(*CHECKS).enforce("a check's name", name)
    clip = as_clips(_vowel(model.sample_rate) if audio is None else audio, model.sample_rate)[0]
    samples = torch.from_numpy(clip.samples).to(device_of(model))
    subject = Subject(model, [samples[: round(share * len(samples))] for share in _SHARES])
    return (_run(name, subject) for name in names or CHECKS)


def assert_conforms(model: Transcriber, *names: str, audio: Any = None) -> None:
    """Raise an AssertionError that lists every check that failed.

    The arguments are those of `check_backend`. It is meant for a plugin's own tests.
    """
    failed = [o for o in check_backend(model, *names, audio=audio) if o.status == "failed"]
    if failed:
        raise Violation("; ".join(f"{outcome.check}: {outcome.detail}" for outcome in failed))


def _run(name: str, subject: Subject) -> Outcome:
    try:
        with torch.inference_mode(False):
            CHECKS[name](subject)
    except Skipped as reason:
        return Outcome(name, "skipped", str(reason))
    except Violation as violation:
        return Outcome(name, "failed", str(violation))
    except Exception as error:
        return Outcome(name, "failed", f"{type(error).__name__}: {first_line(error)}")
    return Outcome(name, "passed", CHECKS[name].__doc__ or "")


def _vowel(sample_rate: int) -> np.ndarray:
    """A gliding voice that swells and fades, so that each part has statistics of its own."""
    time = np.arange(round(_SECONDS * sample_rate)) / sample_rate
    phase = 2 * np.pi * (110 * time + 25 * time**2)
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    noise = np.random.default_rng(0).standard_normal(len(time))
    return 0.05 * voice * (0.4 + time) * np.sin(7 * time) ** 2 + 0.01 * noise
