"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "Whisper, by hub name or folder"
    return [Provider("whisper", "asradv_whisper.loading:load", summary, model_types=("whisper",))]
