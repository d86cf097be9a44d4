"""List what is installed."""

import argparse

from asradv_core.cli.output import printable
from asradv_core.plugins.registry import KINDS, installed


def declare(parser: argparse.ArgumentParser) -> None:
    """This command has no flags."""


def run(options: argparse.Namespace) -> int:
    registry = installed()
    for kind in KINDS:
        print(f"{kind.replace('_', ' ')}:")
        for name, (provider, plugin) in registry.entries[kind].items():
            print(printable(f"  {name:15} {plugin:19} {provider.summary}"))
    if registry.broken:
        print("broken:")
    for plugin, reason in registry.broken.items():
        print(printable(f"  {plugin}: {reason}"))
    return 0
