"""From a hub name or a folder to a backend."""

from types import SimpleNamespace
from typing import Any

import torch

from asradv_core.toolkit import (
    is_offline,
    pretrained,
    quiet_libraries,
    require_trained,
    revision_of,
)
from asradv_wav2vec2.backend import Wav2Vec2Backend
from asradv_wav2vec2.features import front_end_for

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"


def load(
    source: str, *, device: torch.device, language: str | None = None, revision: str | None = None
) -> Wav2Vec2Backend:
    """`language` switches an MMS model's adapter and its tokenizer together."""
    import transformers

    source = source or DEFAULT_MODEL
    with quiet_libraries():
        fetch = pretrained(source, revision)
        # Not AutoProcessor, which wants a language model's packages for some checkpoints.
        extractor = fetch(transformers.AutoFeatureExtractor)
        front_end_for(extractor, source)
        model, report = fetch(
            transformers.AutoModelForCTC, dtype=torch.float32, output_loading_info=True
        )
        # That vector only fills masked frames in training, and many checkpoints leave it out.
        require_trained(source, report, "masked_spec_embed")
        tokenizer = _tokenizer(fetch, model.config)
        if language:
            tokenizer.set_target_lang(language)
            model.load_adapter(language, revision=revision, local_files_only=is_offline(source))

    name = f"wav2vec2:{source}" + (f",language={language}" if language else "")
    processor = SimpleNamespace(feature_extractor=extractor, tokenizer=tokenizer)
    backend = Wav2Vec2Backend(model.to(device).requires_grad_(False), processor, name=name)
    backend.details = {
        **backend.details,
        "revision": revision_of(source, revision),
        "versions": {"transformers": transformers.__version__},
    }
    return backend


def _tokenizer(fetch: Any, config: Any) -> Any:
    import transformers
    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    settings = fetch(SimpleNamespace(from_pretrained=get_tokenizer_config))
    named = settings.get("tokenizer_class") or getattr(config, "tokenizer_class", None)
    # WavLM and SEW have no tokenizer of their own, and their checkpoints often name none.
    kind = transformers.AutoTokenizer if named else transformers.Wav2Vec2CTCTokenizer
    # Turning text into phonemes needs espeak, and a target is given in phonemes anyway.
    return fetch(kind, **({"do_phonemize": False} if "Phoneme" in (named or "") else {}))
