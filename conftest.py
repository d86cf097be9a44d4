"""Fixtures for the tests of the core and of every plugin."""

import json
import os
import random
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import torch

from asradv_core import load_backend
from asradv_core.cli.main import main
from asradv_core.testing import ToyBackend, toy_speech

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    """No test depends on chance, or on the tests that ran before it."""
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems():
    # hypothesis looks at every module, and SpeechBrain's stand-ins for old names then raise.
    for name, module in list(sys.modules.items()):
        if type(module).__module__ == "speechbrain.utils.importutils":
            del sys.modules[name]


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("ASRADV_TEST_DATA")
    if not folder:
        pytest.skip("needs real speech and file formats: set ASRADV_TEST_DATA (CONTRIBUTING.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def librispeech(data):
    """(path, text) of each clip, shortest first."""
    lines = (data / "librispeech/manifest.jsonl").read_text().splitlines()
    rows = sorted(map(json.loads, lines), key=lambda row: row["duration"])
    return [(data / "librispeech" / row["audio_filepath"], row["text"]) for row in rows]


@pytest.fixture(scope="session")
def clips():
    """The bundled synthetic clips."""
    return Path(__file__).parent / "examples/clips"


@pytest.fixture(scope="session")
def wav2vec2():
    return load_backend("wav2vec2:facebook/wav2vec2-base-960h", device="cpu")


@pytest.fixture
def toy():
    return ToyBackend()


@pytest.fixture
def speech():
    return toy_speech("hello world")


@pytest.fixture
def speech_file(tmp_path, speech):
    path = tmp_path / "hello.wav"
    path.write_bytes(speech.to_wav())
    return path


@pytest.fixture
def corpus(tmp_path):
    """The manifest of six toy utterances by three speakers."""
    folder = tmp_path / "corpus"
    folder.mkdir()
    texts = ["hello world", "good day to you", "my cat", "the red fox", "blue sky", "a cold river"]
    for number, text in enumerate(texts):
        (folder / f"{number}.wav").write_bytes(toy_speech(text, seed=number).to_wav())
    rows = [f"{number}.wav,{text},s{number // 2}\n" for number, text in enumerate(texts)]
    (folder / "list.csv").write_text("path,text,speaker\n" + "".join(rows))
    return folder / "list.csv"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: (exit status, standard output, standard error)."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
