from types import SimpleNamespace

import pytest

from asradv_core.optim.objective import Objective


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
