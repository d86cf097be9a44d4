"""A run on disk. docs/run-folder.md defines the format."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import Any

from asradv_core.audio.clip import Audio
from asradv_core.audio.files import load_audio
from asradv_core.errors import InputError, RunError, first_line
from asradv_core.runs.example import Example
from asradv_core.runs.files import Files
from asradv_core.runs.migrations import FromFormat1, with_citations
from asradv_core.runs.privacy import file_name

FORMAT_VERSION = 2
MANIFEST, PERTURBATION, SCORE = "run.json", "universal.npz", "score.json"
RESULTS, EARLIER, ERRORS = "results.jsonl", "earlier.jsonl", "errors.jsonl"
SCORES, VICTIMS = "scores.jsonl", "victims.jsonl"

_LIBRARIES = ("torch", "numpy", "av", "soxr", "whisper-normalizer")

Record = dict[str, Any]

_TEXT, _LEVEL, _OBJECT = (str, type(None)), (int, float, type(None)), (dict, type(None))
_RESULT = {
    **dict.fromkeys(["id", "condition", "audio", "clean_audio"], str),
    **dict.fromkeys(["transcripts", "clean_transcripts", "extra"], dict),
    **dict.fromkeys(["snr_db", "peak_db", "l_theta", "seconds"], _LEVEL),
    **{"index": int, "passes": int, "warnings": list, "target": _TEXT, "reference": _TEXT},
    **{"channel": _OBJECT, "input": _OBJECT},
}
# Earlier lines lack these.
_ADDED = ("least_lost", "segmental_snr_db", "stoi")
_SHAPES: dict[str, Mapping[str, Any]] = {
    MANIFEST: {"kind": str, "conditions": dict, "models": dict, "seed": int, "normalizer": str},
    RESULTS: _RESULT,
    EARLIER: _RESULT,
    ERRORS: dict.fromkeys(["id", "condition", "error"], str),
    SCORES: dict.fromkeys(["model", "audio", "transcript"], str),
    VICTIMS: {"name": str, "model": dict},
}
_CONDITION = {"attack": str, "source": list, "targeted": bool, "role": str, "settings": dict}


class RunFolder(Files):
    @property
    def exists(self) -> bool:
        return self.current(MANIFEST).is_file()

    def manifest(self) -> Record:
        try:
            manifest: Record = json.loads(self.current(MANIFEST).read_bytes())
            version = int(manifest["format_version"])
        except (OSError, ValueError, KeyError, TypeError):
            raise RunError(f"{self.path} has no readable {MANIFEST}; give a run folder") from None
        if version > FORMAT_VERSION:
            raise RunError(f"{self.path} has format version {version}; upgrade asradv to open it")
        fault = _fault(manifest, _SHAPES[MANIFEST]) or next(
            filter(None, (_fault(one, _CONDITION) for one in manifest["conditions"].values())), None
        )
        if fault:
            raise RunError(f"{self.path / MANIFEST} {fault}; restore it")
        return with_citations(manifest)

    def records(self, name: str = RESULTS) -> Iterator[Record]:
        """The lines of one file. A last line that a crash cut short was never written."""
        path = self.current(name)
        if not path.is_file():
            return
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    fault = _fault(record := json.loads(line), _SHAPES[name])
                except ValueError:
                    if not line.endswith(b"\n"):
                        return
                    fault = "is not JSON"
                if fault:
                    raise RunError(f"{path}, line {number}, {fault}; delete it")
                yield record

    def victims(self) -> dict[str, Record]:
        """By name, the last line of each, unless a source that is another model has that name."""
        found: dict[str, Record] = {}
        for line in self.records(VICTIMS):
            found.pop(line["name"], None)
            found[line["name"]] = line
        sources = self.manifest()["models"]
        return {
            name: v for name, v in found.items() if not differs(sources.get(name, {}), v["model"])
        }

    def scores(self) -> dict[str, dict[str, str]]:
        """[victim][audio]: its transcript."""
        victims = self.victims()
        found: dict[str, dict[str, str]] = {name: {} for name in victims}
        for line in self.records(SCORES):
            if line["model"] in victims and line.get("key") == victims[line["model"]].get("key"):
                found[line["model"]][line["audio"]] = line["transcript"]
        return found

    def audio(self, relative: str) -> Audio:
        path = self.inside(relative)
        try:
            return load_audio(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), relative)) from None

    def example(self, record: Record, normalizer: str) -> Example:
        clips = self.audio(record["audio"]), self.audio(record["clean_audio"])
        try:
            return Example.from_record(record, *clips, normalizer)
        except (KeyError, TypeError) as error:
            raise RunError(
                f"the line of {record['audio']} in {self.path / RESULTS} is not whole "
                f"({first_line(error)}); delete it"
            ) from None

    def require_unused(self) -> None:
        if not self.is_unused():
            holds = "another run" if self.exists else "other files"
            raise RunError(f"{self.path} already holds {holds}; choose a new or empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer, of a folder that is in the newest format."""
        with super().locked():
            if self.exists and self.manifest()["format_version"] == 1:
                self._migrate()
            yield

    def add(
        self, index: int, example: Example, manifest: Mapping[str, Any], key: str | None = None
    ) -> None:
        """Store the example of the `index`th utterance: its audio first, then its line."""
        name, bits = f"{index:05d}-{slug(example.id)}.wav", manifest["bits"]
        wanted = "/".join(filter(None, ["audio", slug(example.condition), name]))
        record = {
            "id": example.id,
            "index": index,
            "key": key,
            "audio": self.write_beside(wanted, example.audio.to_wav(bits)),
            "clean_audio": self.write_beside(
                f"clean/{example.clean.sample_rate}/{name}", example.clean.to_wav(bits)
            ),
            **example.to_record(),
            "stoi": example.stoi,
        }
        if origin := record["input"]:
            record["input"] = origin | {"path": file_name(origin["path"])}
        self.append(
            RESULTS, [under_names(record, manifest["conditions"][example.condition]["source"])]
        )

    def append(self, name: str, records: Sequence[Record]) -> None:
        self.append_lines(name, b"".join(map(as_line, records)))

    def _migrate(self) -> None:
        newer = FromFormat1(self.manifest(), self.records(VICTIMS))
        changes = {
            RESULTS: newer.result,
            ERRORS: newer.error,
            SCORES: newer.score,
            VICTIMS: newer.victim,
        }
        # The report may hold paths, and every writer makes it anew.
        self.remove_report()
        with self.committing() as put:
            put(MANIFEST, as_manifest(newer.manifest))
            for name, change in changes.items():
                for record in self.records(name):
                    put(name, as_line(change(record)))
            if (fitted := self.inside(PERTURBATION)).is_file():
                put(PERTURBATION, newer.perturbation(fitted.read_bytes()))

    def remove_report(self) -> None:
        """Only the files that `write_pages` and a benchmark derive from the results."""
        tables = "curve|conditions|matrix[-a-z]*|utterances|left-out"
        made = rf"report(-\d+)?\.html|tables/(({tables})\.(csv|tex|svg)|methods.txt|references.bib)"
        for path in [*self.path.glob("report*.html"), *self.inside("tables").glob("*")]:
            if re.fullmatch(made, relative := path.relative_to(self.path).as_posix()):
                self.remove(relative)
        # A user may have a file of that name there.
        if self.inside(SCORE).is_file() and b'"by_clip"' in self.inside(SCORE).read_bytes():
            self.remove(SCORE)


def as_manifest(manifest: Mapping[str, Any]) -> bytes:
    whole = {"format_version": FORMAT_VERSION, "versions": _versions(), **manifest}
    return json.dumps(
        whole | {"format_version": FORMAT_VERSION}, indent=2, allow_nan=False
    ).encode()


def as_line(record: Record) -> bytes:
    return (json.dumps(record, allow_nan=False) + "\n").encode()


def under_names(record: Record, names: Sequence[str]) -> Record:
    """With its transcripts under the names that the run gives its models."""
    fields = "transcripts", "clean_transcripts"
    return record | {
        field: dict(zip(names, record[field].values(), strict=True)) for field in fields
    }


def differs(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Which of the facts that both have shows that these are two models, if any does."""
    both = (key for key in old if key in new and key != "versions")
    return next((key for key in both if old[key] != new[key]), None)


def _fault(record: Any, shape: Mapping[str, Any]) -> str | None:
    if not isinstance(record, dict):
        return "is not a JSON object"
    wrong = next(
        (key for key, kind in shape.items() if not isinstance(record.get(key, ...), kind)), None
    )
    if not wrong and shape is _RESULT:
        texts = [*record["transcripts"].values(), *record["clean_transcripts"].values()]
        wrong = None if texts and all(isinstance(text, str) for text in texts) else "transcripts"
        wrong = next((key for key in _ADDED if not isinstance(record.get(key), _LEVEL)), wrong)
        heard = record["extra"].get("heard", {})
        if not isinstance(heard, dict) or not all(
            _are_texts(one, len(record["transcripts"])) for one in heard.values()
        ):
            wrong = "extra"
    return wrong and f"has no valid {wrong!r}"


def _are_texts(value: Any, count: int) -> bool:
    return isinstance(value, list) and [type(text) for text in value] == [str] * count


def slug(text: str) -> str:
    """Text as part of a file name that is harmless on every system and in a shell."""
    return re.sub(r"[^A-Za-z0-9_+-]+", "_", text)[:80].strip("_")


def _versions() -> dict[str, str]:
    ours = {point.dist.name for point in metadata.entry_points(group="asradv") if point.dist}
    names = sorted(ours | {"asradv-core", *_LIBRARIES})
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
    return {name: distribution.version for name, distribution in found.items() if distribution}
