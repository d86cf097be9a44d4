"""The manual's code runs, and its names and links are real."""

import ast
import inspect
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import asradv_core
from asradv_core.plugins import registry
from asradv_core.testing import ToyBackend, toy_speech

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.fixture
def as_a_reader(tmp_path, corpus, toy_librispeech, monkeypatch):
    """A folder with the files that the manual names, and the toy backend under every name."""
    real_load = registry.Registry.load

    def load(installed, kind, name):
        if kind != "backends":
            return real_load(installed, kind, name)
        return lambda source, **_: ToyBackend(name=f"{name}:{source}")

    monkeypatch.setattr(registry.Registry, "load", load)
    monkeypatch.chdir(tmp_path)
    corpus.parent.rename("LibriSpeech")
    shutil.copytree("LibriSpeech", "rirs")
    Path("examples/clips").mkdir(parents=True)
    for clip in ROOT.glob("examples/clips/*.flac"):
        Path("examples/clips", clip.name).write_bytes(
            toy_speech(f"this is the {clip.stem}").to_wav()
        )


@pytest.mark.usefixtures("as_a_reader")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_runs(page):
    names = {"__name__": "__main__"}
    exec("\n".join(blocks(page, "python")), names)
    assert any(getattr(v, "__module__", "").startswith("asradv") for v in names.values())


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("asradv ")]


@pytest.mark.usefixtures("as_a_reader")
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(cli, page):
    for command in commands(page):
        status, _, err = cli(*command)
        assert (status, err) == (0, ""), command


@every_page
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in asradv_core.__all__ if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize(
    ("package", "page"),
    [("toolkit", "writing-a-plugin"), ("optim", "writing-an-attack"), ("testing", "reference")],
)
def test_each_guide_has_every_name_of_its_package(package, page):
    text, names = (
        (ROOT / f"docs/{page}.md").read_text(),
        import_module(f"asradv_core.{package}").__all__,
    )
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


def test_our_plugins_import_only_names_that_the_guide_gives():
    guide = (ROOT / "docs/writing-a-plugin.md").read_text()
    imported = {
        alias.name
        for file in ROOT.glob("plugins/*/asradv_*/*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("asradv_core")
        for alias in node.names
    }
    assert len(imported) > 20
    assert [name for name in imported if not re.search(rf"(`|import .*){name}\b", guide)] == []


@pytest.mark.parametrize("package", ["", ".optim", ".testing", ".plugins"])
def test_help_explains_every_public_name_and_setting(package):
    module = import_module(f"asradv_core{package}")
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isclass(thing) or inspect.isfunction(thing):
            assert len(inspect.getdoc(thing).splitlines()) > 2, name
    assert "restarts: independent starts" in asradv_core.PGD.__doc__
    assert "snr_db: " in asradv_core.PGD.__doc__
