"""The models of a study, wherever it runs."""

from typing import Any

from asradv_core.channels.defence import Defended, defended
from asradv_core.errors import BackendError, SettingError
from asradv_core.models.contracts import Transcriber
from asradv_core.optim.ensemble import Ensemble
from asradv_core.plugins.specs import load_backend


class ModelPool:
    """Each model once, however many roles it has. A process loads a spec when it first needs it."""

    def __init__(self, device: Any, defence: Any) -> None:
        self.device, self._defence = device, defence
        self._given: list[Any] = []
        self._loaded: dict[int, Transcriber] = {}
        self._ensembles: dict[tuple[int, ...], Ensemble] = {}
        self._bare: dict[tuple[int, ...], Ensemble] = {}

    def __len__(self) -> int:
        return len(self._given)

    def add(self, given: Any) -> tuple[int, ...]:
        """The places in the pool of one model or spec, or of a list of them."""
        members = list(given) if isinstance(given, list | tuple) else [given]
        if not members:
            raise SettingError("a list of models is empty; give at least one")
        for member in members:
            if member not in self._given:
                self._given.append(member)
        return tuple(dict.fromkeys(map(self._given.index, members)))

    def model(self, place: int) -> Transcriber:
        if place not in self._loaded:
            given = self._given[place]
            model = load_backend(given, device=self.device) if isinstance(given, str) else given
            if not isinstance(model, Transcriber):
                raise BackendError(
                    f"a {type(model).__name__} is no model; give a spec or a backend"
                )
            self._loaded[place] = defended(model, self._defence) if self._defence else model
        return self._loaded[place]

    def is_defended(self, places: tuple[int, ...]) -> bool:
        return bool(self._defence) or any(isinstance(self._given[p], Defended) for p in places)

    def bare(self, places: tuple[int, ...]) -> Ensemble:
        """The same models without their defences."""
        if places not in self._bare:
            self._bare[places] = Ensemble([_without_defence(self.model(p)) for p in places])
        return self._bare[places]

    def ensemble(self, places: tuple[int, ...]) -> Ensemble:
        if places not in self._ensembles:
            self._ensembles[places] = Ensemble([self.model(place) for place in places])
        return self._ensembles[places]


def _without_defence(model: Any) -> Any:
    return _without_defence(model.bare) if isinstance(model, Defended) else model
