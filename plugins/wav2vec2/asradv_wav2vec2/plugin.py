"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl

_KINDS = (
    *("wav2vec2", "hubert", "wavlm", "data2vec-audio", "sew", "sew-d"),
    *("unispeech", "unispeech-sat", "wav2vec2-conformer", "wav2vec2-bert"),
)


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "wav2vec2, HuBERT, WavLM, data2vec, MMS and w2v-BERT, by hub name or folder"
    return [Provider("wav2vec2", "asradv_wav2vec2.loading:load", summary, model_types=_KINDS)]
