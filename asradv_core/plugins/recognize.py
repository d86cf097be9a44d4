"""Which plugin loads a hub name or a folder. It reads a few small files and runs nothing."""

import json
import re
from functools import cached_property
from itertools import chain
from pathlib import Path

from asradv_core.errors import PluginError
from asradv_core.plugins.registry import OUR_PLUGINS, installed
from asradv_core.toolkit.hub import is_offline


def plugin_for(source: str) -> str | None:
    """The installed backend that claims this checkpoint, if one does."""
    providers = [entry.provider for entry in installed().entries["backends"].values()]
    checkpoint = Checkpoint(source)
    # A file of a framework's own outranks the config.json of a part that lies beside it.
    claims = chain(
        (p for p in providers for file in p.files if "*" not in file and checkpoint.has(file)),
        (p for p in providers if checkpoint.model_type in p.model_types),
        (p for p in providers for file in p.files if "*" in file and checkpoint.is_or_has(file)),
    )
    return next((provider.name for provider in claims), None)


def require_plugin(source: str) -> str:
    if name := plugin_for(source):
        return name
    kind, known = Checkpoint(source).model_type, ", ".join(installed().entries["backends"])
    if kind and (folder := OUR_PLUGINS["backends"].get(re.split(r"[_-]", kind)[0])):
        remedy = f"in a clone of asradv, run `pip install . ./plugins/{folder}`"
    else:
        remedy = "check the name and the network, or write it as PLUGIN:SOURCE"
    what = f"{source}, a {kind} model" if kind else source
    raise PluginError(f"none of the installed backends ({known}) knows {what}; {remedy}")


class Checkpoint:
    def __init__(self, source: str) -> None:
        self._source, self._path = source, Path(source)
        self._is_local = self._path.exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)

    @cached_property
    def model_type(self) -> str | None:
        try:
            return str(json.loads(Path(self._fetch("config.json")).read_bytes())["model_type"])
        except Exception:
            return None

    def has(self, file: str) -> bool:
        try:
            if self._is_local or self._is_offline:
                return Path(self._fetch(file)).is_file()
            import huggingface_hub

            return huggingface_hub.file_exists(self._source, file)
        except Exception:
            return False

    def is_or_has(self, pattern: str) -> bool:
        named = not self._is_local and self.has(pattern.replace("*", self._path.name))
        return self._path.match(pattern) or named

    @cached_property
    def _is_offline(self) -> bool:
        return is_offline(self._source)

    def _fetch(self, file: str) -> str:
        if self._is_local:
            return str(self._path / file)
        import huggingface_hub

        return huggingface_hub.hf_hub_download(
            self._source, file, local_files_only=self._is_offline
        )
