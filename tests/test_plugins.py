import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest

from asradv_core import PluginError, Result
from asradv_core.plugins.registry import Registry, installed
from asradv_core.plugins.specs import Spec

HOOK = """
from asradv_core.plugins import Provider, hookimpl
@hookimpl
def {hook}():
    return [Provider({name!r}, {target!r})]
"""
GOOD = {"hook": "asradv_backends", "name": "good", "target": "math:sqrt"}


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import no_such_framework", "no_such_framework"),
        ("raise SystemExit('no licence')", "no licence"),
        ("", "offers nothing"),
        (HOOK.format(**GOOD | {"hook": "asradv_backend"}), "asradv_backend"),
        (HOOK.format(**GOOD | {"name": "toy"}), "taken"),
    ],
)
def test_a_broken_plugin_is_named_and_spares_the_others(tmp_path, monkeypatch, source, reason):
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in {"broken": source, "good": HOOK.format(**GOOD)}.items():
        (tmp_path / f"{name}.py").write_text(text)
        monkeypatch.delitem(sys.modules, name, raising=False)
    registry = Registry([EntryPoint(name, name, "asradv") for name in ("broken", "good")])
    assert reason in registry.broken["broken"]
    assert registry.load("backends", "good")(4) == 2
    with pytest.raises(PluginError, match="why broken failed"):
        registry.load("backends", "other")


def test_a_missing_plugin_is_installed_by_path():
    with pytest.raises(PluginError, match=r"pip install \. \./plugins/nemo"):
        Registry([]).load("backends", "nemo")


def test_specs(tmp_path):
    assert Spec.parse("a:C:/x,y/z.nemo,b=1,c=d") == ("a", "C:/x,y/z.nemo", {"b": "1", "c": "d"})
    assert Spec.parse("a:x/y,revision=refs/pr/1,lm=/y/z") == (
        "a",
        "x/y",
        {"revision": "refs/pr/1", "lm": "/y/z"},
    )
    (folder := tmp_path / "x,lr=0.1/best").mkdir(parents=True)
    assert Spec.parse(f"a:{folder},b=c/d") == ("a", str(folder), {"b": "c/d"})


@pytest.mark.parametrize("arguments", ["--help", "plugins", "attack --help"])
def test_help_and_listing_import_no_framework(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "asradv_core.cli", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "asradv_core.cli.main" in imported
    assert not imported & {"torch", "numpy", "transformers", "nemo", "speechbrain", "matplotlib"}
    assert "broken" not in done.stdout


STRANGERS_ATTACK = """
from dataclasses import dataclass

import torch

from asradv_core import Attack
from asradv_core.plugins import Provider, hookimpl


@dataclass(frozen=True, kw_only=True)
class Hum(Attack):
    hertz: float = 50.0

    def perturb(self, problem):
        time = torch.arange(problem.clean.shape[1]) / problem.sample_rate
        return 0.01 * (2 * torch.pi * self.hertz * time).sin() * problem.mask


@hookimpl
def asradv_attacks():
    return [Provider("hum", "stranger:Hum")]
"""


def test_a_third_partys_attack_gets_a_name_and_flags(cli, speech_file, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text(STRANGERS_ATTACK)
    monkeypatch.syspath_prepend(tmp_path)
    found = Registry([EntryPoint("stranger", "stranger", "asradv")])
    monkeypatch.setattr(installed(), "entries", found.entries)
    flags = ["--model", "toy", "--attack", "hum", "--hertz", "600", "--target", "a", "--out"]
    assert cli("attack", speech_file, *flags, tmp_path / "run")[0] == 0
    result = Result.load(tmp_path / "run")
    assert (result.transcript, result.manifest["conditions"][""]["attack"]) == ("A", "hum")
