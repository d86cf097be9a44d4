"""Telling models, attacks and defences apart by what they are: code, settings and weights.

Names and places do not count, so a folder may move. What cannot be read gets a digest that nothing
else has, so its results are made again rather than reused.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
import sysconfig
import types
import uuid
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asradv_core.models.contracts import Transcriber
from asradv_core.tensors import checksum
from asradv_core.text.vocabulary import Vocabulary

_OURS = re.compile(r"asradv_(core|nemo|parakeet|rooms|speechbrain|wav2vec2|whisper)")
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_INSTALLED_FOLDERS = {"site-packages", "dist-packages"}

# What these methods write to is a cache or a log, and no setting.
_METHODS_IN_USE = (
    *("forward", "__call__", "transcribe", "emissions", "encode", "decode", "predict", "join"),
    *("transform", "process", "apply", "responses", "perturb"),
)
_NOT_CONTENT = re.compile(r"name|training|versions|.*_version|.*name_or_path|_commit_hash")
_MODULES_OWN = frozenset(vars(nn.Module()))


def digest(*parts: object, has_weights: bool = False) -> str:
    """With `has_weights`, the weights speak for other libraries' objects, such as a tokenizer."""
    reader = _Reader(has_weights)
    reader.read(parts)
    return reader.hash.hexdigest()[:20]


class _Reader:
    def __init__(self, has_weights: bool) -> None:
        self.hash, self._has_weights = hashlib.sha256(), has_weights
        # Holding each object keeps its id from passing to another.
        self._seen: dict[int, tuple[int, object]] = {}

    def read(self, value: Any) -> None:
        if value is None or isinstance(value, bool | bytes | complex | range | slice | torch.dtype):
            self._say(repr(value))
        elif isinstance(value, int | float | np.integer | np.floating):
            # 30 and 30.0 are one budget.
            self._say(repr(int(value) if float(value).is_integer() else float(value)))
        elif isinstance(value, str | os.PathLike):
            self._read_text(os.fspath(value))
        elif isinstance(value, list | tuple | set | frozenset):
            self._say(f"{len(value)} items")
            for item in value if isinstance(value, list | tuple) else sorted(value, key=repr):
                self.read(item)
        elif id(value) in self._seen:
            self._say(f"again {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = len(self._seen), value
            self._read_object(value)

    def _say(self, text: str) -> None:
        self.hash.update(ascii(text).encode())

    def _read_text(self, text: str) -> None:
        """A path counts by the file's content."""
        if re.search(r"[./\\]", text) and os.path.isfile(text):
            self._say(file_digest(text))
        else:
            self._say(text)

    def _read_object(self, value: Any) -> None:
        if isinstance(value, Tensor):
            self._say(f"{value.dtype} {tuple(value.shape)} {checksum(value)}")
        elif isinstance(value, np.ndarray):
            self.read(value.tolist() if value.dtype == object else (str(value.dtype), value.shape))
            self.hash.update(b"" if value.dtype == object else value.tobytes())
        elif isinstance(value, Mapping):
            self.read(sorted(value.items(), key=lambda item: repr(item[0])))
        elif isinstance(value, partial):
            self.read((value.func, value.args, value.keywords))
        elif isinstance(value, types.MethodType):
            self.read((value.__func__, value.__self__))
        elif isinstance(value, types.FunctionType):
            self._read_function(value)
        elif isinstance(value, types.CodeType):
            self.read((value.co_code, value.co_consts, value.co_names))
        elif isinstance(value, type):
            self._read_class(value)
        elif isinstance(value, types.ModuleType | torch.device | logging.Logger):
            self._say(getattr(value, "__name__", ""))
        elif isinstance(value, nn.Module):
            self._read_network(value)
        elif isinstance(value, Vocabulary):
            self.read((type(value), value.blank, repr(list(value.labels))))
        elif inspect.ismethod(getattr(value, "content", None)):
            self.read((type(value), value.content()))
        elif not _is_foreign(value):
            self.read((type(value), _settings(value)))
        else:
            self._read_foreign(value)

    def _read_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        if _is_installed(code.co_filename):
            self._say(f"{function.__module__}.{function.__qualname__}")
            if (
                _is_installed(getattr(inspect.unwrap(function), "__code__", code).co_filename)
                and "<" not in function.__qualname__
            ):
                return
        else:
            self.read((code, function.__defaults__, function.__kwdefaults__))
        around = {
            name: function.__globals__[name]
            for name in _names(code)
            if name in function.__globals__ and not _is_installed(code.co_filename)
        }
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                around[name] = cell.cell_contents
        for name, value in list(around.items()):
            if isinstance(value, types.ModuleType) and not _is_installed(
                getattr(value, "__file__", None)
            ):
                around[name] = {key: vars(value)[key] for key in _names(code) if key in vars(value)}
        written = _written(code)
        self.read({name: value for name, value in around.items() if name not in written})

    def _read_class(self, kind: type) -> None:
        for base in kind.__mro__:
            self._say(base.__name__)
            if not _is_installed_class(base):
                members = {
                    name: getattr(m, "fget", getattr(m, "__func__", m))
                    for name, m in vars(base).items()
                }
                self.read({name: m for name, m in members.items() if _is_own_member(name, m)})

    def _read_network(self, network: nn.Module) -> None:
        self.read(dict(network.state_dict()))
        for name, part in network.named_modules():
            self._seen.setdefault(id(part), (len(self._seen), part))
            settings = {k: v for k, v in _settings(part).items() if k not in _MODULES_OWN}
            if _is_installed_class(type(part)):
                settings = {k: v for k, v in settings.items() if k[0] != "_" and _is_plain(v)}
            hooks = [*part._forward_pre_hooks.values(), *part._forward_hooks.values()]
            unsaved = {
                key: part._buffers[key]
                for key in part._non_persistent_buffers_set & part._buffers.keys()
            }
            self.read((name, type(part), settings, hooks, unsaved))

    def _read_foreign(self, value: Any) -> None:
        self._say(getattr(value, "__name__", type(value).__name__))
        if self._has_weights:
            if callable(getattr(value, "to_dict", None)):
                self.read(_without_names(value.to_dict()))
            return
        try:
            self.hash.update(pickle.dumps(value))
        except Exception:
            self._say(uuid.uuid4().hex)


def file_digest(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _settings(value: Any) -> dict[str, Any]:
    """An object's attributes, without its name, its caches and its logs."""
    kind: type = type(value)
    found = {
        name: getattr(value, name, None)
        for base in kind.__mro__
        for name in vars(base).get("__slots__", ())
        if name[:2] != "__"
    }
    found |= getattr(value, "__dict__", {})
    # None counts as absent, so that a setting which a later release adds changes nothing.
    skipped = _state_of(kind) | {"name", "training"}
    found = {name: one for name, one in found.items() if name not in skipped and one is not None}
    if isinstance(found.get("details"), Mapping):
        found["details"] = _without_names(found["details"])
    return found


@functools.cache
def _state_of(kind: type) -> set[str]:
    names: set[str] = set()
    for base in kind.__mro__:
        for name, member in vars(base).items():
            if isinstance(member, cached_property):
                names.add(name)
            elif name in _METHODS_IN_USE and isinstance(member, types.FunctionType):
                names |= _written(member.__code__)
    return names


def _written(code: types.CodeType) -> set[str]:
    """The names to which the code assigns, or to which it only appends."""
    steps = list(dis.get_instructions(code))
    stores = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
    names = {step.argval for step in steps if step.opname in stores}
    loads = Counter(str(step.argval) for step in steps if step.opname.startswith("LOAD"))
    grown = (
        str(one.argval) for one, then in pairwise(steps) if then.argval in ("append", "extend")
    )
    return names | {name for name in grown if loads[name] == 1}


def _names(code: types.CodeType) -> list[str]:
    inner = (one for one in code.co_consts if isinstance(one, types.CodeType))
    return [*code.co_names, *(name for one in inner for name in _names(one))]


def _without_names(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {k: _without_names(v) for k, v in value.items() if not _NOT_CONTENT.fullmatch(str(k))}


def _is_plain(value: Any) -> bool:
    """Of a framework's module: what may change its output, and not its paths and bookkeeping."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return value.isidentifier()
    is_code = isinstance(value, types.FunctionType | partial)
    return (
        is_code
        or isinstance(value, int | float | Tensor | nn.Module)
        or hasattr(value, "to_json_string")
    )


def _is_own_member(name: str, member: Any) -> bool:
    if isinstance(member, types.FunctionType):
        # What __init__ does shows in the attributes.
        return name in ("__call__", "__post_init__") or name[:2] != "__"
    is_bookkeeping = name[:2] == "__" or name in ("_abc_impl", "name", "citation")
    return (
        not is_bookkeeping
        and not inspect.isdatadescriptor(member)
        and not isinstance(member, cached_property)
    )


def _is_foreign(value: Any) -> bool:
    """Another library's object, whose attributes may be anything."""
    is_a_part = dataclasses.is_dataclass(value) or isinstance(
        value, Transcriber | types.SimpleNamespace
    )
    return (
        not is_a_part
        and _is_installed_class(type(value))
        and not _OURS.match(type(value).__module__)
    )


def _is_installed_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    is_built_in = kind.__module__ in sys.builtin_module_names and not any(
        isinstance(m, types.FunctionType) for m in vars(kind).values()
    )
    return is_built_in or (
        hasattr(module, "__file__") and _is_installed(getattr(module, "__file__", ""))
    )


@functools.cache
def _is_installed(file: str | None) -> bool:
    """Whether the code is a library's, which its name stands for."""
    if file is None or file.startswith(("<frozen", *_INSTALLED)):
        return True
    return any(part in _INSTALLED_FOLDERS or _OURS.fullmatch(part) for part in Path(file).parts)
