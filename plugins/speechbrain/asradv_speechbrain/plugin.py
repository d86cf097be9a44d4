"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "EncoderASR and EncoderDecoderASR, by folder or hub name"
    return [
        Provider(
            "speechbrain", "asradv_speechbrain.loading:load", summary, files=("hyperparams.yaml",)
        )
    ]
