"""From a .nemo file or a pretrained name to a backend."""

import os
import pickle
import tarfile
from pathlib import Path
from typing import Any

import torch

from asradv_core import BackendError
from asradv_core.toolkit import first_line, quiet_libraries, revision_of
from asradv_nemo.backend import NemoBackend, NemoCTC, NemoTransducer

DEFAULT_MODEL = "stt_en_quartznet15x5"

_NVIDIA = "https://api.ngc.nvidia.com/v2/models/nvidia"
# NeMo 3 no longer lists these. The addresses are those that NeMo 2.7 gives.
RETIRED = {
    "QuartzNet15x5Base-En": f"{_NVIDIA}/nemospeechmodels/versions/1.0.0a5/files",
    "stt_en_quartznet15x5": f"{_NVIDIA}/nemo/stt_en_quartznet15x5/versions/1.0.0rc1/files",
}


def load(source: str, *, device: torch.device, head: str | None = None) -> NemoCTC | NemoTransducer:
    source = source or DEFAULT_MODEL
    is_local = source.endswith(".nemo") or source.startswith((".", "/")) or os.path.exists(source)
    with quiet_libraries():
        path = Path(source) if is_local else _download(source)
        if not path.exists():
            raise BackendError(f"{source} does not exist; give a .nemo file or a pretrained name")
        if not (path / "model_config.yaml").is_file() and (
            path.is_dir() or not tarfile.is_tarfile(path)
        ):
            raise BackendError(f"{source} is not a .nemo archive; save the model with save_to()")
        model = _restore(path, source).to(device).eval().requires_grad_(False)
        import nemo

    backend = NemoBackend(model, head=head, name=f"nemo:{source}" + f",head={head}" * bool(head))
    versions = {"nemo_toolkit": nemo.__version__}
    backend.details = {**backend.details, "revision": revision_of(str(path)), "versions": versions}
    return backend


def _download(name: str) -> Path:
    try:
        if name not in RETIRED:
            from nemo.collections.asr.models import ASRModel

            return Path(ASRModel.from_pretrained(name, return_model_file=True))
        path = Path(torch.hub.get_dir()) / "asradv-nemo" / f"{name}.nemo"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unlike NeMo's downloader, this one leaves no half file behind.
            torch.hub.download_url_to_file(f"{RETIRED[name]}/{path.name}", str(path))
        return path
    except Exception as error:
        raise BackendError(
            f"cannot download {name} ({first_line(error):.150}); "
            "check the name and the network, or give a .nemo file"
        ) from error


def _restore(path: Path, source: str) -> Any:
    from nemo.collections.asr import models
    from nemo.core.connectors.save_restore_connector import SaveRestoreConnector

    class Connector(SaveRestoreConnector):  # type: ignore[misc]
        @staticmethod
        def _load_state_dict_from_disk(model_weights: str, map_location: Any = None) -> Any:
            try:
                return torch.load(model_weights, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError:
                raise BackendError(
                    f"the weights in {source} are damaged, or hold objects that could run code; "
                    "if you trust it, restore it with NeMo and pass the model to NemoBackend"
                ) from None

        def load_instance_with_state_dict(self, instance: Any, state: Any, strict: bool) -> None:
            # NeMo 1.0's stft_conv stored Fourier bases where a window is stored today.
            state = {key: value for key, value in state.items() if ".featurizer.stft." not in key}
            window = {k: v for k, v in instance.state_dict().items() if k.endswith("izer.window")}
            super().load_instance_with_state_dict(instance, window | state, strict)

    connector = Connector()
    connector.model_extracted_dir = str(path) if path.is_dir() else None
    where = {"restore_path": str(path), "map_location": "cpu", "save_restore_connector": connector}
    config = models.ASRModel.restore_from(return_config=True, **where)
    # The oldest checkpoints do not name their class.
    kind = models.EncDecCTCModelBPE if "tokenizer" in config else models.EncDecCTCModel
    try:
        return (models.ASRModel if "target" in config else kind).restore_from(**where)
    finally:
        # After a failure NeMo would treat the next model that is built as one being restored.
        kind._set_model_restore_state(is_being_restored=False)
