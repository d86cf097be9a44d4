"""What an attack returns."""

import html
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asradv_core.runs.example import Example
from asradv_core.runs.folder import MANIFEST, RunFolder, as_manifest
from asradv_core.text.edits import cer, wer, words_lost
from asradv_core.text.normalizers import normalizer_of

_SHOWN_IN_NOTEBOOKS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One `Example` for each clip, in the order given, and the settings that made them.

    The result of a single clip also has that example's attributes: `result.transcript`.
    """

    examples: Sequence[Example]
    manifest: Mapping[str, Any]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Example:
        return self.examples[index]

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (hasattr(Example, name) or name in Example.__annotations__):
            raise AttributeError(f"a Result has no attribute {name!r}")
        if len(self) != 1:
            raise AttributeError(f"this result has {len(self)} clips; use result[i].{name}")
        return getattr(self.examples[0], name)

    def __repr__(self) -> str:
        if len(self) == 1:
            return f"Result([{self.examples[0]!r}])"
        return (
            f"Result({len(self)} clips, success_rate={self.success_rate:.2f}, wer={self.wer:.2f})"
        )

    def _repr_html_(self) -> str:
        # The audio is embedded, so a long result would swell the notebook.
        shown = "".join(example._repr_html_() for example in self.examples[:_SHOWN_IN_NOTEBOOKS])
        return (f"<p>{html.escape(repr(self))}</p>" if len(self) != 1 else "") + shown

    @property
    def success_rate(self) -> float:
        """Among the clips whose goal was not met already."""
        return sum(e.success for e in self) / max(sum(not e.already_met for e in self), 1)

    @property
    def channel_success_rate(self) -> float | None:
        """The mean over clips of the rate on unseen draws; None without a channel."""
        rates = [e.channel.rate for e in self if e.channel and not e.already_met]
        return sum(rates) / len(rates) if rates else None

    @property
    def words_lost(self) -> float:
        """The share of all reference words that the first model's transcripts do not keep."""
        return words_lost(
            [e.truth for e in self], [e.transcript for e in self], normalizer_of(self.manifest)
        )

    @property
    def wer(self) -> float:
        """Corpus word error rate of the first model."""
        return wer(
            [e.truth for e in self], [e.transcript for e in self], normalizer_of(self.manifest)
        )

    @property
    def cer(self) -> float:
        """Corpus character error rate of the first model."""
        return cer(
            [e.truth for e in self], [e.transcript for e in self], normalizer_of(self.manifest)
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write audio and records into a new or empty folder."""
        run = RunFolder(folder)
        places: dict[str, int] = {}
        run.require_unused()
        with run.locked():
            run.require_unused()
            run.write(MANIFEST, as_manifest(self.manifest))
            for example in self:
                run.add(places.setdefault(example.id, len(places)), example, self.manifest)
        return run.path

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Result":
        """Read a whole run folder, audio included."""
        run = RunFolder(folder)
        manifest = run.manifest()
        records = sorted(run.records(), key=lambda record: record["index"])
        return cls([run.example(record, normalizer_of(manifest)) for record in records], manifest)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during an attack. It is a `KeyboardInterrupt`.

    Attributes:
        result: the finished clips, and the best so far of those that were begun.
    """

    def __init__(self, result: Result) -> None:
        super().__init__(f"interrupted; this exception's .result holds {len(result)} clips")
        self.result = result
