"""The backend: judged by Whisper's own generation, and attacked through its decoder."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from asradv_core import (
    AttentionBackend,
    Audio,
    BackendError,
    Decoder,
    Encoded,
    Hearing,
    InputError,
    Mode,
    SubwordVocabulary,
    Tuning,
    evaluating,
)
from asradv_core.toolkit import (
    COUNT,
    Fidelity,
    Shaping,
    listed,
    quiet_libraries,
    sent,
    unpad,
    unwrapped,
)
from asradv_whisper.fast import GAIN, FastWhisper, is_covered
from asradv_whisper.features import log_mel


class WhisperTranscriber(AttentionBackend):
    """A live `WhisperForConditionalGeneration` and its processor, used where it is, unchanged.

    Clips of up to 30 s can be attacked. Longer ones are only transcribed.

    Args:
        model: the model.
        processor: its `WhisperProcessor`.
        language: a code such as "de". It is fixed, because an attack that only upset its
            detection would mislead.
        beams: the width of the beam search that judges; 1 is greedy decoding.
        name: for tables; by default from the checkpoint's.
    """

    module: Any
    shaping = Shaping({"encoder.layers.*.self_attn": GAIN, "encoder.layers.*.fc2": GAIN})
    tuning = Tuning(steps=300, rough=True, spectral=True)

    def __init__(
        self,
        model: Any,
        processor: Any,
        *,
        language: str = "en",
        beams: int = 1,
        name: str | None = None,
    ) -> None:
        COUNT.enforce("beams", beams)
        model = unwrapped(model)
        self.module, self._processor, self._beams = model, processor, beams
        self.name = name or f"whisper:{model.config.name_or_path}"
        self._extractor, config = processor.feature_extractor, model.generation_config
        self.sample_rate = self._extractor.sampling_rate
        self.details = {"language": language, "decoding": "greedy" if beams == 1 else "beam search"}
        self._language, self._prompt = self._prompts(config, language)
        self._suppressed = list(config.suppress_tokens or [])
        self._suppressed_first = list(config.begin_suppress_tokens or [])
        self.most_tokens = min(
            model.config.max_target_positions - len(self._prompt),
            config.max_new_tokens or config.max_length or sys.maxsize,
        )
        self.vocabulary = _Vocabulary(processor.tokenizer, model.config.vocab_size, config)

    @property
    def decoding(self) -> str:  # type: ignore[override]
        config = self.module.generation_config
        if self._beams > 1:
            return f"beam search of width {self._beams}"
        is_plain = config.repetition_penalty in (None, 1) and not config.no_repeat_ngram_size
        return "greedy decoding" if is_plain else "greedy decoding with a penalty on repeats"

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        rows, window = unpad(waveforms.detach().cpu(), lengths), self._extractor.n_samples
        short = [row for row in rows if len(row) <= window]
        found = iter(self._generate(short, self._beams) if short else [])
        return [
            self.vocabulary.decode(
                next(found) if len(row) <= window else self._generate([row], self._beams)[0]
            )
            for row in rows
        ]

    def hear(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        self._require_one_window(lengths)
        if (
            self.decoding != "greedy decoding"
            or type(self).transcribe is not WhisperTranscriber.transcribe
        ):
            return super().hear(waveforms, lengths)
        return [
            Hearing(text, text, ids, self.most_tokens, self.module.config.vocab_size)
            for ids in self._generate(unpad(waveforms.cpu(), lengths), 1)
            for text in [self.vocabulary.decode(ids)]
        ]

    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        self._require_one_window(lengths)
        with torch.autocast(waveforms.device.type, enabled=False):
            bands = log_mel(self._extractor, waveforms, self._extractor.nb_max_frames)
        with evaluating(self.module):
            states = self.module.model.encoder(bands.to(self.module.dtype)).last_hidden_state
        return Encoded(states, torch.full_like(lengths, states.shape[1]))

    def decode(self, encoded: Encoded, ids: Tensor) -> Tensor:
        given = {"decoder_input_ids": self._prompted(ids), "use_cache": False}
        with evaluating(self.module):
            logits = self.module(encoder_outputs=(encoded.states,), **given).logits
        return self._without_suppressed(logits[:, len(self._prompt) - 1 :], 0)

    def listen(self, waveforms: Tensor, lengths: Tensor, mode: Mode) -> Decoder:
        self._require_one_window(lengths)
        fast = mode.once(self._fast) if mode.fidelity else None
        if not fast:
            return super().listen(waveforms, lengths, mode)
        decode = fast.listen(waveforms, lengths, mode)

        def logits(rows: list[int], ids: Tensor, first: int) -> Tensor:
            found = decode(rows, self._prompted(ids), len(self._prompt) - 1 + first)
            return self._without_suppressed(found, first)

        return Decoder(logits, fast.tolerance)

    def framework_logits(self, audio: Audio, ids: Sequence[int]) -> Tensor:
        """The scores that `generate` itself has at each step, when it is made to write `ids`."""
        scores: list[Tensor] = []

        def force(_: Tensor, logits: Tensor) -> Tensor:
            token = [*ids, self.vocabulary.blank][len(scores)]
            scores.append(logits[0])
            return torch.full_like(logits, -torch.inf).index_fill(
                1, logits.new_tensor([token]).long(), 0
            )

        self._generate([torch.from_numpy(audio.samples)], 1, logits_processor=[force])
        return torch.stack(scores)

    def _fast(self, fidelity: Fidelity) -> FastWhisper | None:
        return (
            FastWhisper(self.module, self._extractor, fidelity) if is_covered(self.module) else None
        )

    def _generate(self, rows: Sequence[Tensor], beams: int, **options: Any) -> list[list[int]]:
        is_long = len(rows[0]) > self._extractor.n_samples
        # By default the processor would silently cut a clip at 30 s.
        inputs = self._extractor(
            [row.numpy() for row in rows],
            sampling_rate=self.sample_rate,
            return_tensors="pt",
            return_attention_mask=True,
            truncation=not is_long,
            padding="longest" if is_long else "max_length",
        ).to(self.device, self.module.dtype)
        options |= {"return_timestamps": is_long, "do_sample": False, "num_beams": beams}
        with torch.no_grad(), evaluating(self.module), quiet_libraries():
            sequences = self.module.generate(**inputs, **self._language, **options).tolist()
        return [[i for i in ids if i != self.vocabulary.blank] for ids in sequences]

    def _prompts(self, config: Any, language: str) -> tuple[dict[str, str], list[int]]:
        """The arguments of `generate`, and the tokens with which it then starts the decoder."""
        needed = ["is_multilingual", "no_timestamps_token_id"]
        needed += ["lang_to_id", "task_to_id"] * bool(getattr(config, "is_multilingual", False))
        if missing := [key for key in needed if getattr(config, key, None) is None]:
            raise BackendError(
                f"the generation config of {self.name} is outdated: it has no {missing[0]}; copy "
                "generation_config.json from the Whisper checkpoint that it was made from"
            )
        start, end = config.decoder_start_token_id, config.no_timestamps_token_id
        if not config.is_multilingual:
            if language != "en":
                raise BackendError(f"{self.name} knows only English; drop language={language}")
            return {}, [start, end]
        if f"<|{language}|>" not in config.lang_to_id:
            raise BackendError(f"{self.name} has no language {language!r}; give a code such as en")
        chosen = config.lang_to_id[f"<|{language}|>"], config.task_to_id["transcribe"]
        return {"language": language, "task": "transcribe"}, [start, *chosen, end]

    def _prompted(self, ids: Tensor) -> Tensor:
        return torch.cat([sent(self._prompt, ids.device).expand(len(ids), -1), ids], dim=1)

    def _without_suppressed(self, logits: Tensor, first: int) -> Tensor:
        banned = torch.zeros(logits.shape[1:], dtype=torch.bool, device=logits.device)
        banned.index_fill_(1, sent(self._suppressed, logits.device, torch.long), True)
        at_first = sent(self._suppressed_first, logits.device, torch.long)
        banned[: int(first == 0)].index_fill_(1, at_first, True)
        return logits.masked_fill(banned, -torch.inf)

    def _require_one_window(self, lengths: Tensor) -> None:
        if (longest := max(listed(lengths))) > self._extractor.n_samples:
            raise InputError(
                f"{self.name} can be attacked on clips of up to {self._extractor.chunk_length} s, "
                f"not {longest / self.sample_rate:.1f} s; cut the clip, or use it only as a victim"
            )


class _Vocabulary(SubwordVocabulary):
    """Whisper begins a text with a space, and never writes a token that it suppresses."""

    def __init__(self, tokenizer: Any, width: int, config: Any) -> None:
        end = (
            config.eos_token_id[0] if isinstance(config.eos_token_id, list) else config.eos_token_id
        )
        backend, banned = tokenizer.backend_tokenizer, set(config.suppress_tokens or [])
        pieces = backend.decode_batch([[i] for i in range(width)], skip_special_tokens=False)

        def encode(text: str) -> list[int]:
            ids = tokenizer.encode(f" {text}", add_special_tokens=False)
            return [end] if banned.intersection(ids) else ids

        def decode(ids: list[int]) -> str:
            return tokenizer.decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )

        super().__init__(pieces, end, encode, decode, word_mark=" ")
        self._can_end_at_once = end not in (config.begin_suppress_tokens or [])

    def spell(self, text: str, like: str = "") -> list[int]:
        # Where the end token may not come first, a lone full stop is how Whisper writes no words.
        ids = super().spell(text, like)
        return ids if ids or self._can_end_at_once else self._spell(".")
