"""Attacks with short schedules, and models with known answers."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

from asradv_core import (
    BIM,
    FGSM,
    PGD,
    CarliniWagner,
    CharacterVocabulary,
    Example,
    Imperceptible,
    LazyResponses,
    MaxError,
    MinDistortion,
    Mode,
    ModuleBackend,
    Stage1,
    Stage2,
)
from asradv_core.audio.batch import to_batch
from asradv_core.models.scores import Tokens
from asradv_core.models.use import as_attackable
from asradv_core.testing import ToyBackend, check_backend

ITERATIVE = {
    "bim": BIM(),
    "pgd": PGD(num_iter=20),
    "cw": CarliniWagner(num_iter=60, learning_rate=1e-3),
    "imperceptible": Imperceptible(stage1=Stage1(num_iter=30), stage2=Stage2(num_iter=30)),
    "peak": MinDistortion(num_iter=40),
    "snr": MinDistortion(num_iter=40, measure="snr"),
    "masking": MinDistortion(num_iter=60, measure="masking"),
    "max-error": MaxError(snr_db=30),
}
ALL = {"fgsm": FGSM(), **ITERATIVE}


class Wrapped(ToyBackend):
    """The toy model, with a function before it and one after it."""

    def __init__(self, before=lambda waveforms: waveforms, after=lambda logits: logits):
        super().__init__()
        self.before, self.after = before, after

    def emissions(self, waveforms, lengths):
        emissions = super().emissions(self.before(waveforms), lengths)
        return emissions._replace(logits=self.after(emissions.logits))


def stop_at(step, error=KeyboardInterrupt):
    """A progress callback that raises at its `step`th call."""
    calls = []

    def callback(progress):
        calls.append(progress)
        if len(calls) == step:
            raise error

    return callback


class LinearModel(torch.nn.Module):
    """One frame, which reads "A" once `weights . (x - clean)` exceeds `gap`, and else nothing."""

    def __init__(self, clean, gap):
        super().__init__()
        self.weights = torch.randn(len(clean), generator=torch.Generator().manual_seed(0))
        self.clean, self.gap = torch.as_tensor(clean), gap

    def forward(self, waveforms):
        lead = (waveforms - self.clean) @ self.weights - self.gap
        return torch.stack([torch.zeros_like(lead), lead], dim=-1)[:, None]

    def backend(self):
        return ModuleBackend(self, CharacterVocabulary(["_", "A"], 0), 16000)


# For real frameworks' models, on which a pass costs something.
BRIEF = {
    "fgsm": FGSM(snr_db=60, norm=2, bits=None),
    "bim": BIM(num_iter=2, snr_db=20),
    "pgd": PGD(num_iter=2, snr_db=20, norm=2, random_start=False, alpha=0.01),
    "cw": CarliniWagner(num_iter=2, c=100),
    "imperceptible": Imperceptible(
        stage1=Stage1(num_iter=2, learning_rate=1e-4), stage2=Stage2(num_iter=1)
    ),
    "peak": MinDistortion(num_iter=4),
    "masking": MinDistortion(num_iter=4, measure="masking"),
    "max-error": MaxError(num_iter=4),
}


def assert_moves_toward(attack, model, clip, target):
    """The attack lowers the target's CTC loss, by torch's own reckoning."""
    example = attack(model, clip, target=target)[0]
    ids = torch.tensor([model.vocabulary.encode(target)])

    def loss(audio):
        log_probs = model.framework_logits(audio).log_softmax(dim=-1)[:, None]
        sizes = [len(log_probs)], [ids.shape[1]]
        return torch.nn.functional.ctc_loss(log_probs, ids, *sizes, model.vocabulary.blank)

    assert loss(example.audio) < loss(example.clean)


def train_sentencepiece(path, size=40):
    import sentencepiece

    lines = ["the quick brown fox jumps over the lazy dog", "a bad cab is here and there"] * 20
    with open(path, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=file,
            vocab_size=size,
            model_type="bpe",
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
    return sentencepiece.SentencePieceProcessor(str(path))


class Echoes:
    """Rooms with one faint echo each. It notes every response that is asked for."""

    def __init__(self):
        self.asked = []

    def responses(self, count, sample_rate, seed, side):
        def make(index):
            self.asked.append((side, index))
            response = np.zeros(64, np.float32)
            response[0], response[1 + index % 31 + 31 * (side == "judge")] = 1, 0.3
            return response

        return LazyResponses(count, make)


def assert_lowers_the_loss(attack, model, clip, target):
    """For any family: the stock model finds the target likelier in the example."""
    example, ids = attack(model, clip, target=target)[0], model.vocabulary.spell(target)

    def loss(audio):
        batch = to_batch([audio], "cpu")
        return as_attackable(model).score(*batch, Tokens.of([ids], "cpu"), Mode()).nll()

    assert loss(example.audio) < loss(example.clean)


def failures(model, *names, **more):
    """The conformance checks that do not pass."""
    return [o for o in check_backend(model, *names, **more) if o.status != "passed"]


large_checkpoints = pytest.mark.skipif(
    not os.environ.get("ASRADV_TEST_LARGE"), reason="set ASRADV_TEST_LARGE=1 for 5 GB of models"
)


def tiny_parakeet(folder, kind):
    """A checkpoint with random weights and a small tokenizer; `kind` is CTC, RNNT or TDT."""
    import tokenizers
    import transformers

    torch.manual_seed(0)
    backend = tokenizers.SentencePieceBPETokenizer()
    lines = ["the quick brown fox jumps over the lazy dog"]
    lines += ["The Dog, I Say. A Bad Cab?"] * (kind != "CTC")
    backend.train_from_iterator(lines * 5, 60, show_progress=False)
    blank = "<pad>" if kind == "CTC" else "<blank>"
    backend.add_special_tokens([blank] if kind == "CTC" else ["<pad>", blank])
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=backend, pad_token="<pad>")
    encoder = {
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 32,
        "subsampling_conv_channels": 8,
        "attention_bias": kind != "TDT",
        "convolution_bias": kind != "TDT",
        "initializer_range": 0.2,
    }
    settings = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    if kind != "CTC":
        settings |= {"blank_token_id": len(tokenizer) - 1, "decoder_hidden_size": 8}
    config = getattr(transformers, f"Parakeet{kind}Config")(
        encoder_config=encoder, initializer_range=0.3, **settings
    )
    model = getattr(transformers, f"ParakeetFor{kind}")(config)
    if kind != "CTC":
        # So that the audio decides, and some frames but not all write a token.
        model.encoder_projector.weight.data *= 4
        with torch.no_grad():
            given = {"decoder_input_ids": torch.tensor([[config.blank_token_id, 5, 6, 7]])}
            logits = model.eval()(torch.randn(1, 400, 80), **given).logits[..., : len(tokenizer)]
            model.joint.head.bias[len(tokenizer) - 1] += (
                logits.amax(-1) - logits[..., -1]
            ).quantile(0.8)
        model.generation_config.decoder_start_token_id = config.blank_token_id
        model.generation_config.suppress_tokens = (
            list(range(config.vocab_size, model.joint.head.out_features)) or None
        )
    processor = transformers.ParakeetProcessor(
        transformers.ParakeetFeatureExtractor(), tokenizer, blank, kind.lower()
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def made_by(study, *arguments, **named):
    """The study, and the examples that it had to make."""
    made = []
    result = study(*arguments, on_result=lambda outcome, *_: made.append(outcome), **named)
    return result, [outcome for outcome in made if isinstance(outcome, Example)]


class Killed(BaseException):
    pass


def kill_at(patch, count):
    """End the run at that change of a file, half way through it if it is a line."""
    left = iter(range(count))

    def dying(real):
        def call(path, *arguments, **named):
            mode = arguments[0] if real.__name__ == "open" and arguments else "w"
            if "r" in mode or next(left, None) is not None:
                return real(path, *arguments, **named)
            if mode == "a+b":
                with real(path, mode) as file:
                    file.write(b'{"id": "cu')
            raise Killed

        return call

    for name in ("open", "replace", "rename", "unlink"):
        patch.setattr(Path, name, dying(getattr(Path, name)))
