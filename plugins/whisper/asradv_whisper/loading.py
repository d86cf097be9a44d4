"""From a hub name or a folder to a transcriber."""

import torch

from asradv_core import BackendError
from asradv_core.toolkit import pretrained, quiet_libraries, require_trained, revision_of
from asradv_whisper.backend import WhisperTranscriber

DEFAULT_MODEL = "openai/whisper-base"


def load(
    source: str,
    *,
    device: torch.device,
    language: str = "en",
    beams: int = 1,
    revision: str | None = None,
) -> WhisperTranscriber:
    import transformers
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    source = source or DEFAULT_MODEL
    if language not in LANGUAGES:
        raise BackendError(f"Whisper has no language {language!r}; give a code such as en or de")
    with quiet_libraries():
        fetch = pretrained(source, revision)
        config = fetch(transformers.AutoConfig)
        if config.model_type != "whisper":
            raise BackendError(
                f"{source} is a {config.model_type} model; give a Whisper checkpoint"
            )
        model, report = fetch(
            transformers.WhisperForConditionalGeneration,
            dtype=torch.float32,
            output_loading_info=True,
        )
        require_trained(source, report)
        processor = fetch(transformers.WhisperProcessor)
    name = f"whisper:{source}" + (f",language={language}" if language != "en" else "")
    name += f",beams={beams}" if beams != 1 else ""
    transcriber = WhisperTranscriber(
        model.to(device).requires_grad_(False), processor, language=language, beams=beams, name=name
    )
    transcriber.details = {
        **transcriber.details,
        "revision": revision_of(source, revision),
        "versions": {"transformers": transformers.__version__},
    }
    return transcriber
