"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "Whisper, as a victim that only transcribes"
    return [Provider("whisper", "asradv_whisper.loading:load", summary)]
