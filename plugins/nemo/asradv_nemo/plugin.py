"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "QuartzNet, Citrinet, Conformer-CTC and hybrids, by .nemo file or name"
    return [Provider("nemo", "asradv_nemo.loading:load", summary)]
