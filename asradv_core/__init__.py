"""Measure how robust a speech recognizer is to adversarial audio."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that the command line
# can answer --help without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
