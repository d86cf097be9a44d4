"""Keeping the layout of a user's disk, and so their name, out of what a run stores."""

import os
import re
from typing import Any

_ROOT = r"(?:[A-Za-z]:|~[\w.-]*|\.\.)?[/\\]"
# In a name or a setting a path may hold spaces. It ends at an option, or at a defence.
_IN_A_NAME = re.compile(
    rf"(?:^|(?<=[:=]))(?<!^[A-Za-z]:){_ROOT}(?:(?!,\w+=| behind ).)*[/\\](?=[^/\\,])"
)
_IN_A_SENTENCE = re.compile(rf"(?:^|(?<=[\s:=('\"])){_ROOT}(?:[^\s'\"]*[/\\])(?=[^\s/\\])")


def short_name(text: str) -> str:
    """With only the last part of any path that starts at a root, a home or a parent folder."""
    return _IN_A_NAME.sub("", text)


def short_message(text: str, *paths: object) -> str:
    """The same for a sentence. Giving the `paths` that it may hold lets them have spaces."""
    folders = [os.path.dirname(path) for path in paths if isinstance(path, str)]
    for folder in [*folders, os.getcwd(), os.path.expanduser("~")]:
        if len(folder) > 1:
            text = text.replace(folder + os.sep, "")
    return _IN_A_SENTENCE.sub("", text)


def shortened(value: Any) -> Any:
    """JSON, with `short_name` applied to every text in it."""
    if isinstance(value, dict):
        return {short_name(key): shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(shortened, value))
    return short_name(value) if isinstance(value, str) else value


def file_name(path: str | None) -> str | None:
    return path and re.split(r"[/\\]", path)[-1]
