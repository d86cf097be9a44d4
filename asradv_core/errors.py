"""Every error that asradv raises on purpose. Each message is one line: cause, then remedy."""


class AsradvError(Exception):
    """Base class; the command line prints these without a traceback."""


class SettingError(AsradvError, ValueError):
    """A setting or a combination of arguments that has no meaning."""


class InputError(AsradvError, ValueError):
    """Audio, text or a dataset that cannot be used."""


class BackendError(AsradvError):
    """A model that cannot be loaded, or that breaks the backend contract."""


class GradientError(BackendError):
    """The gradient with respect to the audio is missing or not finite."""


class PluginError(AsradvError):
    """A plugin that is missing or broken."""


class RunError(AsradvError):
    """A run folder that cannot be written, resumed or read."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].strip()[:300] if lines else type(error).__name__
