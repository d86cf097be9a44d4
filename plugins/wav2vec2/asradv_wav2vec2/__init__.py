"""asradv backend for Hugging Face CTC models that read a raw waveform."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"backend": ["Wav2Vec2Backend"]}
)
