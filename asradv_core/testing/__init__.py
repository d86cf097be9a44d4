"""For plugin authors and tests."""

from asradv_core.testing.toy import ToyBackend, toy_speech

__all__ = ["ToyBackend", "toy_speech"]
