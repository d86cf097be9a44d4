"""Train a small QuartzNet, from NeMo's own classes, until it transcribes the bundled clips.

    python examples/small_quartznet.py small.nemo

It knows only those clips. It is a stand-in for a real checkpoint, not a recognizer.
"""

import string
import sys
from pathlib import Path

import torch
from nemo.collections.asr.models import EncDecCTCModel
from omegaconf import OmegaConf

from asradv_core import load_audio

LABELS = [" ", *string.ascii_lowercase, "'"]
CLIPS = Path(__file__).parent / "clips"
TEXTS = {
    "morning.flac": "the morning train was late",
    "kettle.flac": "please put the kettle on",
    "letter.flac": "she wrote a long letter home",
}
_MODULES = "nemo.collections.asr.modules"


def block(filters: int, kernel: int, repeat: int = 1, stride: int = 1, dilation: int = 1) -> dict:
    shape = {"kernel": [kernel], "stride": [stride], "dilation": [dilation]}
    kind = {"residual": repeat > 1, "separable": kernel > 1}
    return {"filters": filters, "repeat": repeat, "dropout": 0.0, **shape, **kind}


SMALL = [block(96, 11, stride=2), block(96, 11, 2), block(96, 13, 2), block(192, 1)]
QUARTZNET_15X5 = [
    block(256, 33, stride=2),
    *(
        block(filters, kernel, repeat=5)
        for filters, kernel in [(256, 33), (256, 39), (512, 51), (512, 63), (512, 75)]
        for _ in range(3)
    ),
    block(512, 87, dilation=2),
    block(1024, 1),
]


def configuration(blocks: list[dict]) -> dict:
    return {
        "sample_rate": 16000,
        "labels": LABELS,
        "preprocessor": {"_target_": f"{_MODULES}.AudioToMelSpectrogramPreprocessor", "n_fft": 512},
        "encoder": {
            "_target_": f"{_MODULES}.ConvASREncoder",
            "feat_in": 64,
            "activation": "relu",
            "jasper": blocks,
        },
        "decoder": {
            "_target_": f"{_MODULES}.ConvASRDecoder",
            "feat_in": blocks[-1]["filters"],
            "num_classes": len(LABELS),
            "vocabulary": LABELS,
        },
    }


def quartznet(blocks: list[dict]) -> EncDecCTCModel:
    return EncDecCTCModel(OmegaConf.create(configuration(blocks)))


def train(steps: int = 250) -> EncDecCTCModel:
    torch.manual_seed(0)
    model = quartznet(SMALL)
    clips = [torch.from_numpy(load_audio(CLIPS / name, 16000).samples) for name in TEXTS]
    labels = [torch.tensor([LABELS.index(c) for c in text]) for text in TEXTS.values()]
    audio, targets = (torch.nn.utils.rnn.pad_sequence(x, batch_first=True) for x in (clips, labels))
    lengths, counts = (torch.tensor([len(row) for row in x]) for x in (clips, labels))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(steps):
        log_probs, frames, _ = model(input_signal=audio, input_signal_length=lengths)
        loss = model.loss(
            log_probs=log_probs, targets=targets, input_lengths=frames, target_lengths=counts
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval()


if __name__ == "__main__":
    train().save_to(sys.argv[1])
