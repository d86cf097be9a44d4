"""Hooks only register names. What a name stands for is imported when it is first used."""

from dataclasses import dataclass

import pluggy

GROUP = "asradv"

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@dataclass(frozen=True)
class Provider:
    """A name that a plugin offers, as one of its hooks returns it.

    Args:
        name: what users write in a spec or after --attack.
        target: "package.module:callable", imported when the name is first used.
        summary: its line in `asradv plugins`.
        model_types: for a backend, the values of `model_type` in a config.json that it loads, so
            that a bare hub name or folder finds it.
        files: likewise, the files that mark a checkpoint as its own. "*.ENDING" is for a file
            that is given by itself, or is named after its hub repository.
    """

    name: str
    target: str
    summary: str = ""
    model_types: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


@hookspec
def asradv_backends() -> list[Provider]:  # type: ignore[empty-body]
    """Each target is called as `target(source, device=device, **options)`.

    `source` is the text after the colon of a spec. It returns a Backend or a Transcriber.
    """


@hookspec
def asradv_room_simulators() -> list[Provider]:  # type: ignore[empty-body]
    """Each target is a RoomSimulator class. The text after the colon is its first argument."""


@hookspec
def asradv_channels() -> list[Provider]:  # type: ignore[empty-body]
    """Each target is a Channel class. The text after the colon is its first argument."""


@hookspec
def asradv_attacks() -> list[Provider]:  # type: ignore[empty-body]
    """Each target is an Attack class. Its fields become flags of the command line."""
