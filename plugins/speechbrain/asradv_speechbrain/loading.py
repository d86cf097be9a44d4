"""From a folder or a hub name to a backend."""

import contextlib
from pathlib import Path
from typing import Any

import torch

from asradv_core import BackendError
from asradv_core.toolkit import quiet_libraries, require_folder_or_hub_name, revision_of
from asradv_speechbrain.backend import AnyBackend, SpeechBrainBackend
from asradv_speechbrain.ctc import HEAD_NAMES
from asradv_speechbrain.weights import noting_loads, require_loaded


def load(
    source: str,
    *,
    device: torch.device,
    trust_remote_code: bool = False,
    hparams_file: str = "hyperparams.yaml",
    head: str | None = None,
) -> AnyBackend:
    if not source:
        raise BackendError("name a model: speechbrain:FOLDER or speechbrain:HUB/NAME")
    require_folder_or_hub_name(source)
    if Path(source).is_dir() and not (Path(source) / hparams_file).is_file():
        raise BackendError(f"{source} has no {hparams_file}; give an inference folder")
    if trust_remote_code is not True:
        raise BackendError(
            f"loading {source} runs any code that its {hparams_file} names; if you have read it or "
            f"trust its author, write speechbrain:{source},trust_remote_code=true"
        )
    # A lobe may load through transformers, whose bars can be hidden only once it is imported.
    with contextlib.suppress(ImportError):
        import transformers  # noqa: F401
    with quiet_libraries():
        import speechbrain
        from speechbrain.inference import ASR, interfaces
        from speechbrain.utils import fetching

        def interface(modules: Any, hparams: dict[str, Any]) -> Any:
            kind = ASR.EncoderASR if "decoding_function" in hparams else ASR.EncoderDecoderASR
            return kind(modules, hparams, run_opts={"device": str(device)})

        text = fetching.fetch(hparams_file, source).read_text(encoding="utf-8")
        with noting_loads() as filled:
            model = interfaces.pretrained_from_hparams(
                interface, source, hparams_file, overrides=_cache_overrides(text)
            )
        for name in HEAD_NAMES:
            # A head that only the scorers use is not among the modules that SpeechBrain moves.
            getattr(model.hparams, name, torch.nn.Identity()).to(device).requires_grad_(False)
        backend = SpeechBrainBackend(
            model, head=head, name=f"speechbrain:{source}" + f",head={head}" * bool(head)
        )
    require_loaded(source, backend.module, filled)
    backend.details = {
        **backend.details,
        "revision": revision_of(source, file=hparams_file),
        "versions": {"speechbrain": speechbrain.__version__},
    }
    return backend


def _cache_overrides(hyperparams: str) -> dict[str, Any]:
    """Published files have their lobes download into the working directory. Use the hub's cache."""
    import huggingface_hub
    import yaml

    def within(node: Any) -> dict[str, Any]:
        if not isinstance(node, yaml.MappingNode):
            return {}
        fields = {key.value: value for key, value in node.value}
        path = fields.get("save_path")
        if path and "huggingface" in node.tag and not Path(path.value).is_absolute():
            return {"save_path": huggingface_hub.constants.HF_HUB_CACHE}
        return {name: found for name, value in fields.items() if (found := within(value))}

    return within(yaml.compose(hyperparams, yaml.SafeLoader))
