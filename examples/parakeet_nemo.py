"""Assemble a .nemo file from the weights of nvidia/parakeet-ctc-0.6b in transformers' format.

    python examples/parakeet_nemo.py parakeet.nemo

It needs the nemo plugin, about 8 GB of memory and 2.4 GB of disk.
"""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from nemo.collections.asr.models import EncDecCTCModelBPE
from omegaconf import OmegaConf
from sentencepiece import sentencepiece_model_pb2

SOURCE = "nvidia/parakeet-ctc-0.6b"
MODULES = "nemo.collections.asr.modules"
RENAMED = {
    r"subsampling\.layers": "pre_encode.conv",
    r"subsampling\.linear": "pre_encode.out",
    "relative_k_proj": "linear_pos",
    "o_proj": "linear_out",
    r"([qkv])_proj": r"linear_\1",
    r"bias_([uv])": r"pos_bias_\1",
    r"conv\.norm": "conv.batch_norm",
    "ctc_head": "decoder.decoder_layers.0",
}


def write_tokenizer(pieces: list[str], folder: str) -> None:
    """A SentencePiece BPE model merges by score, and its pieces are in the order of merging."""
    model = sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    for rank, text in enumerate(pieces):
        piece = model.pieces.add(piece=text, score=-rank)
        piece.type = piece.UNKNOWN if text == "<unk>" else piece.NORMAL
    Path(folder, "tokenizer.model").write_bytes(model.SerializeToString())
    Path(folder, "vocab.txt").write_text("\n".join(pieces), encoding="utf-8")


def configuration(encoder, tokenizer_folder: str) -> dict:
    return {
        "sample_rate": 16000,
        "validation_ds": {"manifest_filepath": None, "sample_rate": 16000, "shuffle": False},
        "tokenizer": {"dir": tokenizer_folder, "type": "bpe"},
        "preprocessor": {
            "_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor",
            "features": encoder.num_mel_bins,
            "window_size": 0.025,
            "n_fft": 512,
            "pad_to": 0,
        },
        "encoder": {
            "_target_": f"{MODULES}.ConformerEncoder",
            "feat_in": encoder.num_mel_bins,
            "n_layers": encoder.num_hidden_layers,
            "d_model": encoder.hidden_size,
            "n_heads": encoder.num_attention_heads,
            "ff_expansion_factor": encoder.intermediate_size // encoder.hidden_size,
            "subsampling": "dw_striding",
            "subsampling_factor": encoder.subsampling_factor,
            "subsampling_conv_channels": encoder.subsampling_conv_channels,
            "conv_kernel_size": encoder.conv_kernel_size,
            "xscaling": encoder.scale_input,
        },
        "decoder": {
            "_target_": f"{MODULES}.ConvASRDecoder",
            "feat_in": encoder.hidden_size,
            "num_classes": -1,
            "vocabulary": [],
        },
    }


def assemble(path: Path, source: str = SOURCE) -> Path:
    theirs = transformers.ParakeetForCTC.from_pretrained(source, dtype=torch.float32)
    tokenizer = transformers.AutoProcessor.from_pretrained(source).tokenizer
    weights = theirs.state_dict()
    for pattern, name in RENAMED.items():
        weights = {re.sub(pattern, name, key): weight for key, weight in weights.items()}
    with TemporaryDirectory() as folder:
        # In both, the blank comes after the last piece.
        ids = list(range(theirs.config.pad_token_id))
        write_tokenizer(tokenizer.convert_ids_to_tokens(ids), folder)
        config = configuration(theirs.config.encoder_config, folder)
        model = EncDecCTCModelBPE(OmegaConf.create(config))
        own = {key: x for key, x in model.state_dict().items() if key.startswith("preprocessor")}
        model.load_state_dict(own | weights, assign=True)
        model.save_to(str(path))
    return path


if __name__ == "__main__":
    assemble(Path(sys.argv[1]))
