"""From a hub name or a folder to a backend."""

import torch

from asradv_core import BackendError
from asradv_core.toolkit import pretrained, quiet_libraries, require_trained, revision_of
from asradv_parakeet.backend import ParakeetBackend, ParakeetCTC, ParakeetTransducer

DEFAULT_MODEL = "nvidia/parakeet-ctc-0.6b"

_CLASSES = {
    "parakeet_ctc": "ParakeetForCTC",
    "parakeet_rnnt": "ParakeetForRNNT",
    "parakeet_tdt": "ParakeetForTDT",
}


def load(
    source: str, *, device: torch.device, revision: str | None = None
) -> ParakeetCTC | ParakeetTransducer:
    import transformers

    source = source or DEFAULT_MODEL
    with quiet_libraries():
        fetch = pretrained(source, revision)
        kind = fetch(transformers.AutoConfig).model_type
        if kind not in _CLASSES:
            raise BackendError(f"{source} is a {kind} model; give a Parakeet checkpoint")
        model, report = fetch(
            getattr(transformers, _CLASSES[kind]), dtype=torch.float32, output_loading_info=True
        )
        require_trained(source, report)
        processor = fetch(transformers.ParakeetProcessor)
    backend = ParakeetBackend(
        model.to(device).requires_grad_(False), processor, name=f"parakeet:{source}"
    )
    backend.details = {
        **backend.details,
        "revision": revision_of(source, revision),
        "versions": {"transformers": transformers.__version__},
    }
    return backend
