"""asradv backend for wav2vec2 and its kin, as Hugging Face CTC models."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"backend": ["Wav2Vec2Backend"]}
)
