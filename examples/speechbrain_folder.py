"""Assemble a SpeechBrain EncoderASR folder from wav2vec2-base-960h's weights.

    python examples/speechbrain_folder.py my-model

Its labels are in another order and its blank is another token, as in a model trained there.
"""

import sys
from pathlib import Path

import torch
import transformers
from speechbrain.dataio.encoder import CTCTextEncoder

SOURCE = "facebook/wav2vec2-base-960h"
HYPERPARAMS = """
wav2vec2: !new:speechbrain.integrations.huggingface.wav2vec2.Wav2Vec2
    source: {lobe}
    save_path: {lobe}
    freeze: True
ctc_lin: !new:torch.nn.Linear [768, 32]
encoder: !new:speechbrain.nnet.containers.LengthsCapableSequential
    wav2vec2: !ref <wav2vec2>
    ctc_lin: !ref <ctc_lin>
tokenizer: !new:speechbrain.dataio.encoder.CTCTextEncoder
decoding_function: !name:speechbrain.decoders.ctc_greedy_decode
    blank_id: {blank}
modules:
    encoder: !ref <encoder>
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        ctc_lin: !ref <ctc_lin>
        tokenizer: !ref <tokenizer>
"""


def assemble(folder: Path) -> Path:
    model = transformers.AutoModelForCTC.from_pretrained(SOURCE)
    processor = transformers.AutoProcessor.from_pretrained(SOURCE)
    lobe = folder.resolve() / "wav2vec2"
    model.wav2vec2.save_pretrained(lobe)
    processor.feature_extractor.save_pretrained(lobe)

    order = [(7 * i + 3) % 32 for i in range(32)]
    labels = [token.replace("|", " ") for token in processor.tokenizer.convert_ids_to_tokens(order)]
    tokenizer = CTCTextEncoder()
    tokenizer.update_from_iterable(labels, sequence_input=False)
    tokenizer.save(folder / "tokenizer.ckpt")
    head = {name: tensor[order] for name, tensor in model.lm_head.state_dict().items()}
    torch.save(head, folder / "ctc_lin.ckpt")
    text = HYPERPARAMS.format(lobe=lobe, blank=labels.index("<pad>"))
    (folder / "hyperparams.yaml").write_text(text)
    return folder


if __name__ == "__main__":
    assemble(Path(sys.argv[1]))
