"""Every error that asradv raises on purpose. Each message is one line: cause, then remedy."""


class AsradvError(Exception):
    """The base of every error that asradv raises on purpose.

    Its message is one line, which the command line prints without a traceback.
    """

    def __str__(self) -> str:
        # A name that is quoted in it may hold a line break.
        return super().__str__().replace("\n", "\\n").replace("\r", "\\r")


class SettingError(AsradvError, ValueError):
    """A setting, or a combination of arguments, that has no meaning or would be ignored.

    A command exits with status 2.
    """


class InputError(AsradvError, ValueError):
    """Audio, text or a dataset that cannot be used.

    A study records it for that utterance and goes on with the others.
    """


class BackendError(AsradvError):
    """A model that cannot be loaded, or that breaks the backend contract.

    `asradv check SPEC` says which part of the contract.
    """


class GradientError(BackendError):
    """The gradient with respect to the audio is missing or not finite.

    It is an error, because an attack that went on would make the model look robust.
    """


class PluginError(AsradvError):
    """A plugin that is missing or broken.

    `asradv plugins` lists those that are installed, and why any failed to load.
    """


class RunError(AsradvError):
    """A run folder that cannot be written, resumed or read.

    What the folder already holds is left as it is.
    """


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].strip()[:300] if lines else type(error).__name__


def as_message(error: BaseException) -> str:
    """One of ours as it is, or another's first line after its kind."""
    is_ours = isinstance(error, AsradvError)
    return str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}"
