"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "QuartzNet, Citrinet, Conformers and transducers, by .nemo file or name"
    files = "model_config.yaml", "*.nemo"
    return [Provider("nemo", "asradv_nemo.loading:load", summary, files=files)]
