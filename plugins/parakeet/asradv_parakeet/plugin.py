"""The hooks. Listing plugins imports this file, so it imports no framework."""

from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends() -> list[Provider]:
    summary = "Parakeet CTC, RNN-T and TDT, by hub name or folder"
    kinds = "parakeet_ctc", "parakeet_rnnt", "parakeet_tdt"
    return [Provider("parakeet", "asradv_parakeet.loading:load", summary, model_types=kinds)]
