from types import SimpleNamespace

import pytest

from asradv_core import load_dataset
from asradv_core.optim.objective import Objective
from asradv_core.study import protocol
from asradv_core.testing import toy_speech


@pytest.fixture
def history(monkeypatch):
    """The first row's state and verdict at every probe of every stage."""
    steps, probe = [], Objective.probe

    def recorded(objective, state, *arguments, **named):
        seen = probe(objective, state, *arguments, **named)
        figures = {
            name: float(getattr(state, name)[0]) for name in ("bound", "weight", "step_scale")
        }
        figures |= {"loss": float(seen.loss[0]), "float_peak": float(state.delta[0].abs().max())}
        steps.append(SimpleNamespace(delta=seen.delta[0], met=bool(seen.met[0]), **figures))
        return seen

    monkeypatch.setattr(Objective, "probe", recorded)
    return steps


@pytest.fixture
def toy_librispeech(tmp_path, monkeypatch):
    """Three toy utterances in LibriSpeech's form, which the benchmark takes for its own."""
    folder, rows = tmp_path / "test-clean", []
    folder.mkdir()
    texts = {"1-1-0": "my red cat", "1-1-1": "blue sky", "1-1-2": "a cold river runs"}
    (folder / "1-1.trans.txt").write_text("".join(f"{k} {v.upper()}\n" for k, v in texts.items()))
    for name, text in texts.items():
        (folder / f"{name}.wav").write_bytes(toy_speech(text).to_wav())
    for one in load_dataset(folder):
        rows.append({"id": one.id, "checksum": protocol.checksum(one), "target": "hi"})
    real = protocol.listed
    monkeypatch.setattr(protocol, "listed", lambda size: real(size) and rows)
    return folder
