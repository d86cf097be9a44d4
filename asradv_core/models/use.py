"""Taking any model as it comes: to transcribe with, or to attack."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import as_clips
from asradv_core.errors import AsradvError, BackendError, InputError, first_line
from asradv_core.models.contracts import Attackable, Transcriber, device_of
from asradv_core.models.ctc import CTCAdapter
from asradv_core.tensors import without_tf32
from asradv_core.text.vocabulary import Vocabulary

# Above any usual front end's window, so a shorter clip is the likely cause of a model's error.
_SURELY_LONG_ENOUGH_SECONDS = 0.1


@contextmanager
def naming_short_clips(model: Transcriber, seconds: float) -> Iterator[None]:
    """Turn a convolution's complaint about a tiny input into one about the clip."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if seconds >= _SURELY_LONG_ENOUGH_SECONDS or isinstance(error, AsradvError):
            raise
        raise InputError(
            f"a clip of {seconds * 1000:.3g} ms is too short for {model.name} "
            f"({first_line(error):.80}); use a longer one"
        ) from None


def transcribe(model: Transcriber, audio: Any) -> list[str]:
    """What a model hears, by its own `transcribe`.

    Args:
        model: any backend.
        audio: an `Audio`, an array or a tensor at the model's rate; or a list of those.

    Returns:
        A list with a text for each clip, even for one clip.
    """
    clips = as_clips(audio, model.sample_rate)
    device = device_of(model)
    with (
        torch.no_grad(),
        without_tf32(),
        torch.autocast(device.type, enabled=False),
        naming_short_clips(model, min(clip.seconds for clip in clips)),
    ):
        return model.transcribe(*to_batch(clips, device))


def as_models(given: Any) -> tuple[Transcriber, ...]:
    """One model or an ensemble."""
    models = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not models:
        raise BackendError("the list of models is empty; give at least one")
    for model in models:
        if not isinstance(model, Transcriber):
            raise BackendError(
                f"a {type(model).__name__} is not a backend; use load_backend(spec) or "
                "ModuleBackend(module, vocabulary, sample_rate)"
            )
    return models


def is_attackable(model: Transcriber) -> bool:
    return isinstance(model, Attackable) or hasattr(model, "emissions")


def as_attackable(model: Any) -> Attackable:
    if not is_attackable(model):
        raise BackendError(
            f"{model.name} only transcribes and gives no gradient; attack another model, "
            "and use this one as a victim in `asradv transfer` or `asradv score`"
        )
    return model if isinstance(model, Attackable) else CTCAdapter(model)


def phoneme_normalizer(models: Iterable[Transcriber]) -> str | None:
    """If one of the models writes phonemes, the normaliser that keeps them apart."""
    vocabularies = (getattr(model, "vocabulary", None) for model in models)
    phonetic = (one for one in vocabularies if isinstance(one, Vocabulary) and one.is_phonetic)
    return next((one.normalizer for one in phonetic), None)
