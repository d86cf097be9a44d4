"""Help for plugins whose models come from the Hugging Face hub or from a folder.

It imports the hub's client only when it is used, and no speech framework at all.
"""

import hashlib
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from asradv_core.errors import BackendError, first_line

_HUB_SECONDS = 10


def require_folder_or_hub_name(source: str) -> None:
    """Refuse what can only be a mistyped path, before any network is tried."""
    path = Path(source)
    looks_local = source.startswith((".", "/", "~")) or len(path.parts) > 2 or path.exists()
    if looks_local and not path.is_dir():
        raise BackendError(f"{source} is not a folder; give a model's folder or its hub name")


def is_offline(source: str) -> bool:
    """The hub's client would retry for minutes, file by file, before it used its cache."""
    if Path(source).is_dir():
        return True
    import huggingface_hub as hub

    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(source, "config.json"), timeout=_HUB_SECONDS)
    except Exception as error:
        # Any answer, even a refusal, shows that it can be reached.
        return getattr(error, "response", None) is None
    return False


def pretrained(source: str, revision: str | None) -> Callable[..., Any]:
    """`load(kind, **options)`: that class's `from_pretrained`, with its failures as one line."""
    require_folder_or_hub_name(source)
    where = {"revision": revision, "local_files_only": is_offline(source)}

    def load(kind: Any, **options: Any) -> Any:
        try:
            return kind.from_pretrained(source, trust_remote_code=False, **where, **options)
        except Exception as error:
            remedy = (
                "check that the folder holds a whole checkpoint of a supported kind"
                if Path(source).is_dir()
                else "check the name and the network, or give a local folder"
            )
            raise BackendError(f"cannot load {source} ({first_line(error)}); {remedy}") from error

    return load


def require_trained(source: str, report: Mapping[str, Any], *spared: str) -> None:
    """Refuse a checkpoint that lacks weights, by transformers' `output_loading_info`."""
    missing = [key for key in report["missing_keys"] if not key.endswith(spared)]
    if missing:
        raise BackendError(
            f"{source} has no weights for {min(missing)}, which would be random; "
            "use a checkpoint that was trained for speech recognition"
        )


def revision_of(source: str, revision: str | None = None, file: str = "config.json") -> str | None:
    """A hub model's commit, or a digest of a local checkpoint's files."""
    path = Path(source)
    if not path.exists():
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(source, file, revision=revision)
        return Path(cached).parent.name if isinstance(cached, str) else None
    digest = hashlib.sha256()
    for member in sorted(path.iterdir()) if path.is_dir() else [path]:
        if member.is_file():
            with member.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return f"sha256:{digest.hexdigest()[:16]}"


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """No logs, no warnings and, if it is imported already, none of transformers' loading bars.

    It also gives the caller's warnings back, which NeMo takes over when it is imported.
    """
    with warnings.catch_warnings(), ExitStack() as undo:
        warnings.simplefilter("ignore")
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        if transformers := sys.modules.get("transformers"):
            set_hook = transformers.logging.set_tqdm_hook
            before = set_hook(lambda make, args, named: make(*args, **named | {"disable": True}))
            undo.callback(set_hook, before)
        yield
