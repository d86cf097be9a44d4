"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "wav2vec2, HuBERT, WavLM, data2vec and MMS, by hub name or folder"
    return [Provider("wav2vec2", "asradv_wav2vec2.loading:load", summary)]
