"""Train two small recognizers, one of them on adversarial audio, and attack both.

    python examples/adversarial_training.py

The "speech" is the toy kind, one tone for each letter, so this takes half a minute on a CPU.
"""

import random

import torch

from asradv_core import PGD, CharacterVocabulary, MaxError, ModuleBackend, cer, transcribe
from asradv_core.testing import toy_speech
from asradv_core.toolkit import pad

LETTERS = "ABCDEFGH"
VOCABULARY = CharacterVocabulary(["_", *LETTERS], blank=0)
SNR_DB = 48


class Recognizer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(161, 64),
            torch.nn.GELU(),
            torch.nn.Dropout(0.05),
            torch.nn.Linear(64, 9),
        )

    def forward(self, waveforms, lengths):
        cells = torch.fft.rfft(waveforms.float().unfold(1, 320, 320))
        return self.layers((cells.real**2 + cells.imag**2 + 1e-3).log() / 2 + 3), lengths // 320


def examples(count, generator):
    texts = ["".join(generator.choices(LETTERS, k=generator.randint(2, 5))) for _ in range(count)]
    return [toy_speech(text, seed=generator.getrandbits(32)) for text in texts], texts


def train(attack=None, steps=400):
    torch.manual_seed(0)
    module, generator = Recognizer(), random.Random(0)
    model = ModuleBackend(module, VOCABULARY, 16000, batched=True)
    optimizer = torch.optim.AdamW(module.parameters(), 5e-3)
    for step in range(steps):
        clips, texts = examples(16, generator)
        audio, lengths = pad([torch.from_numpy(clip.samples) for clip in clips])
        labels, counts = pad([torch.tensor(VOCABULARY.encode(text)) for text in texts])
        with torch.autocast("cpu", torch.bfloat16):
            # CTC first has to find its alignments, which an attack would only hinder.
            if attack and step >= steps // 3:
                audio = attack.on_batch(model, audio, lengths=lengths, label=texts, seed=step)
            logits, frames = module(audio, lengths)
        log_probs = logits.float().log_softmax(dim=-1).transpose(0, 1)
        optimizer.zero_grad()
        torch.nn.functional.ctc_loss(log_probs, labels, frames, counts).backward()
        optimizer.step()
    return model


def errors(model):
    """Character error rates on new clips: clean, and under another attack than it trained with."""
    clips, texts = examples(60, random.Random(1))
    attacked = MaxError(snr_db=SNR_DB, bits=None)(model, clips, label=texts)
    return cer(texts, transcribe(model, clips)), attacked.cer


def compare():
    attack = PGD(snr_db=SNR_DB, norm=2, num_iter=3, random_start=False)
    found = {"normal": errors(train()), "adversarial": errors(train(attack))}
    for name, (clean, robust) in found.items():
        print(f"{name} training: CER {clean:.1%} clean, {robust:.1%} under attack")
    return found


if __name__ == "__main__":
    compare()
