"""From a spec, NAME[:ARGUMENT][,OPTION=VALUE...], to the thing that it names."""

import gc
import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from asradv_core.errors import AsradvError, BackendError, SettingError, first_line
from asradv_core.plugins.registry import installed
from asradv_core.settings import parse_value

if TYPE_CHECKING:
    import torch

DEFAULT_MODEL = "wav2vec2:facebook/wav2vec2-base-960h"

_BEAM_OPTIONS = ("beams", "lm", "lm_weight", "word_bonus")


class Spec(NamedTuple):
    name: str
    argument: str
    options: dict[str, str]

    @classmethod
    def parse(cls, spec: str) -> "Spec":
        if not isinstance(spec, str):
            raise SettingError(
                f"a spec is text such as {DEFAULT_MODEL!r}, not a {type(spec).__name__}; "
                "wrap a live model with its plugin's class or with ModuleBackend"
            )
        # Only a comma before NAME= starts an option. Even that may stand in a path that exists.
        parts = re.split(r",(?=\w+=)", spec)
        heads = (",".join(parts[:count]) for count in range(len(parts), 1, -1))
        head = next(filter(_names_a_path, heads), parts[0])
        options = re.split(r",(?=\w+=)", spec[len(head) :])[1:]
        name, _, argument = head.partition(":")
        pairs = (option.split("=", 1) for option in options)
        return cls(name, _expanded(argument), dict(pairs))


def _names_a_path(head: str) -> bool:
    return any(os.path.exists(_expanded(path)) for path in (head, head.partition(":")[2]))


def _expanded(path: str) -> str:
    return path if "\0" in path else os.path.expanduser(path)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Importing a framework makes many lasting objects, which the collector would rescan."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_garbage_collection()
def load_backend(
    spec: str = DEFAULT_MODEL, *, device: "str | torch.device | None" = None, **options: Any
) -> Any:
    """Load a model by its spec, such as "wav2vec2:facebook/wav2vec2-base-960h".

    Args:
        spec: `PLUGIN:SOURCE[,OPTION=VALUE...]`, where the source is a hub name or a path. Without
            `PLUGIN:`, the checkpoint's files say which plugin.
        device: "cpu", "cuda"...; by default, the best one found.
        options: the plugin's options, as in the spec; for a CTC model also those of
            `beam_searched`.

    Returns:
        The backend, ready for an attack, a study or `transcribe`.
    """
    spec = with_plugin(os.fspath(spec) if isinstance(spec, os.PathLike) else spec)
    load = installed().load("backends", Spec.parse(spec).name)
    import torch

    from asradv_core.models.beam import beam_searched
    from asradv_core.tensors import choose_device

    # A plugin whose loader has none of a beam search's options gets the core's search.
    own = inspect.signature(load).parameters
    for_search = () if "beams" in own else _BEAM_OPTIONS
    parsed = Spec.parse(spec)
    named = _read_options(parsed, beam_searched) if for_search else {}
    search = {name: value for name, value in (named | options).items() if name in for_search}
    named = _read_options(parsed, load) | options | {"device": choose_device(device)}
    named = {name: value for name, value in named.items() if name not in search}
    _require_accepted(parsed.name, load, parsed.argument, **named)
    try:
        # Weights made in inference mode could never carry a gradient, and building a model draws
        # random numbers that are the caller's.
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            model = load(parsed.argument, **named)
    except Exception as error:
        _point_to_another_plugin(parsed, error)
        if isinstance(error, AsradvError):
            raise
        raise BackendError(
            f"cannot load {spec} ({first_line(error)}); check the checkpoint and the options"
        ) from error
    return beam_searched(model, **search) if search else model


def with_plugin(spec: str) -> str:
    """The spec, after the name of its plugin if it is a bare hub name or path."""
    name, argument, _ = Spec.parse(spec)
    source = _expanded(f"{name}:{argument}" if argument else name)
    is_word = re.fullmatch(r"[\w-]*", name) and not os.path.exists(source)
    if is_word or name in installed().entries["backends"]:
        return spec
    from asradv_core.plugins.recognize import require_plugin

    return f"{require_plugin(source)}:{spec}"


def _point_to_another_plugin(spec: Spec, error: Exception) -> None:
    from asradv_core.plugins.recognize import plugin_for

    if spec.argument and (right := plugin_for(spec.argument)) not in (None, spec.name):
        raise BackendError(
            f"{spec.argument} is for the {right} plugin, not {spec.name}; "
            f"write {right}:{spec.argument}"
        ) from error


def build(kind: str, spec: str) -> Any:
    """A channel or a room simulator. The spec's argument is the class's first parameter."""
    parsed = Spec.parse(spec)
    make = installed().load(kind, parsed.name)
    if parsed.argument:
        first = next(iter(inspect.signature(make).parameters), "argument")
        parsed.options.setdefault(first, parsed.argument)
    options = _read_options(parsed, make)
    _require_accepted(parsed.name, make, **options)
    return make(**options)


def _read_options(spec: Spec, target: Callable[..., Any]) -> dict[str, Any]:
    hints = {name: p.annotation for name, p in inspect.signature(target).parameters.items()}
    return {name: parse_value(name, text, hints.get(name)) for name, text in spec.options.items()}


def _require_accepted(name: str, target: Callable[..., Any], /, *given: Any, **named: Any) -> None:
    signature = inspect.signature(target)
    try:
        signature.bind(*given, **named)
    except TypeError as error:
        known = [p for p in list(signature.parameters)[len(given) :] if p != "device"]
        raise SettingError(
            f"{name}: {error}; its options are {', '.join(known) or 'none'}"
        ) from None
