from asradv_core.plugins import Provider, hookimpl


@hookimpl
def asradv_backends():
    return [Provider("mine", "asradv_mine.backend:MyBackend", "my own recognizer")]
