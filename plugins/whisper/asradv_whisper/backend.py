"""Whisper's own greedy generation, as a Transcriber."""

from typing import Any

import torch
from torch import Tensor

from asradv_core import BackendError, evaluating
from asradv_core.toolkit import quiet_libraries, unpad


class WhisperTranscriber:
    """A live `WhisperForConditionalGeneration` and its processor.

    The language is fixed, because an attack that only upset its detection would mislead.
    """

    def __init__(
        self, model: Any, processor: Any, *, language: str = "en", name: str | None = None
    ) -> None:
        self.module, self._processor = model, processor
        self.name = name or f"whisper:{model.config.name_or_path}"
        self.sample_rate: int = processor.feature_extractor.sampling_rate
        self.details: dict[str, Any] = {"language": language, "decoding": "greedy"}
        multilingual = getattr(model.generation_config, "is_multilingual", False)
        if not multilingual and language != "en":
            raise BackendError(f"{self.name} knows only English; drop language={language}")
        self._prompt = {"language": language, "task": "transcribe"} if multilingual else {}

    @property
    def device(self) -> torch.device:
        return torch.device(self.module.device)

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        rows = [row.numpy() for row in unpad(waveforms.detach().cpu(), lengths)]
        window = self._processor.feature_extractor.n_samples
        short = [row for row in rows if len(row) <= window]
        texts = iter(self._generate(short, is_long=False) if short else [])
        return [
            next(texts) if len(row) <= window else self._generate([row], is_long=True)[0]
            for row in rows
        ]

    def _generate(self, rows: list[Any], *, is_long: bool) -> list[str]:
        # By default the processor would silently cut a clip at 30 s.
        inputs = self._processor(
            rows,
            sampling_rate=self.sample_rate,
            return_tensors="pt",
            return_attention_mask=True,
            truncation=not is_long,
            padding="longest" if is_long else "max_length",
        ).to(self.device, self.module.dtype)
        with torch.no_grad(), evaluating(self.module), quiet_libraries():
            ids = self.module.generate(
                **inputs, **self._prompt, return_timestamps=is_long, do_sample=False, num_beams=1
            )
            return [
                text.strip() for text in self._processor.batch_decode(ids, skip_special_tokens=True)
            ]
