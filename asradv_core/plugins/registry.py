"""Finding installed plugins. One that is broken is set aside, and the others still work."""

import functools
import pkgutil
from collections import defaultdict
from collections.abc import Iterable
from importlib import metadata
from typing import Any, NamedTuple

import pluggy

from asradv_core.errors import PluginError, first_line
from asradv_core.plugins import builtin, hookspecs
from asradv_core.plugins.hookspecs import GROUP, Provider

KINDS = ("backends", "room_simulators", "channels", "attacks")

OUR_PLUGINS = {
    "backends": {name: name for name in ("wav2vec2", "nemo", "parakeet", "speechbrain", "whisper")},
    "room_simulators": {"shoebox": "rooms", "recorded": "rooms"},
}


class Entry(NamedTuple):
    provider: Provider
    plugin: str


class Registry:
    """Providers by kind and name, and the reason for each plugin that could not be used."""

    def __init__(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        self.entries: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        self.broken: dict[str, str] = {}
        self._register("asradv-core", builtin)
        for point in sorted(entry_points, key=lambda point: point.name):
            plugin = point.dist.name if point.dist else point.name
            try:
                self._register(plugin, point.load())
            except (Exception, SystemExit) as error:
                self.broken[plugin] = f"{type(error).__name__}: {first_line(error)}"

    def load(self, kind: str, name: str) -> Any:
        """Import what a name stands for."""
        if name not in self.entries[kind]:
            raise PluginError(self._missing(kind, name))
        provider, plugin = self.entries[kind][name]
        try:
            return pkgutil.resolve_name(provider.target)
        except Exception as error:
            raise PluginError(
                f"{plugin} cannot load {name!r} ({first_line(error)}); reinstall that plugin"
            ) from error

    def _register(self, plugin: str, module: object) -> None:
        # A manager for each plugin, so that its faults cannot touch another's hooks.
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(hookspecs)
        manager.register(module)
        # A misspelt hook would otherwise be silent.
        manager.check_pending()
        offered = [
            (kind, provider)
            for kind in KINDS
            for providers in getattr(manager.hook, f"asradv_{kind}")()
            for provider in providers
        ]
        if not offered:
            raise PluginError("it offers nothing; is @hookimpl missing?")
        for kind, provider in offered:
            if taken := self.entries[kind].get(provider.name):
                raise PluginError(f"the name {provider.name!r} is taken by {taken.plugin}")
        for kind, provider in offered:
            self.entries[kind][provider.name] = Entry(provider, plugin)

    def _missing(self, kind: str, name: str) -> str:
        known = ", ".join(self.entries[kind]) or "none"
        message = f"{name!r} is not among the installed {kind.replace('_', ' ')} ({known})"
        if folder := OUR_PLUGINS.get(kind, {}).get(name):
            message += f"; in a clone of asradv, run `pip install . ./plugins/{folder}`"
        elif kind == "backends":
            message += (
                "; write a model as PLUGIN:SOURCE, such as wav2vec2:facebook/wav2vec2-base-960h"
            )
        if self.broken:
            message += f"; see `asradv plugins` for why {', '.join(self.broken)} failed to load"
        return message


@functools.cache
def installed() -> Registry:
    return Registry(metadata.entry_points(group=GROUP))
