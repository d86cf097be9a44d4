"""The backend that suits a live model."""

from typing import Any

from asradv_core import BackendError, SettingError
from asradv_core.toolkit import unwrapped
from asradv_speechbrain.ctc import SpeechBrainCTC
from asradv_speechbrain.decoders import SpeechBrainAttention, SpeechBrainTransducer

AnyBackend = SpeechBrainCTC | SpeechBrainAttention | SpeechBrainTransducer


def SpeechBrainBackend(
    model: Any, *, head: str | None = None, name: str | None = None
) -> AnyBackend:
    """The backend of a live SpeechBrain model, which is used where it is, unchanged.

    Args:
        model: an `EncoderASR` or an `EncoderDecoderASR`.
        head: "ctc" attacks and judges an encoder-decoder model by its CTC head, in place of its
            decoder. Published recipes stop training that head early.
        name: for tables; by default the model's class.
    """
    if head not in (None, "ctc"):
        raise SettingError(f"head must be 'ctc' or left out, not {head!r}")
    model = unwrapped(model)
    if head or hasattr(model, "decoding_function"):
        return SpeechBrainCTC(model, name)
    searcher = model.mods.decoder
    if hasattr(searcher, "tjoint"):
        return SpeechBrainTransducer(model, name)
    if hasattr(searcher, "fc"):
        return SpeechBrainAttention(model, name)
    raise BackendError(
        f"the decoder of {name or type(model).__name__} is a {type(searcher).__name__}, which is "
        "not supported; if it has a CTC head, use head=ctc"
    )
