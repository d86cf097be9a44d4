"""For plugin authors and tests: the conformance kit and a toy backend."""

from asradv_core.testing.checks import CHECKS
from asradv_core.testing.kit import Outcome, assert_conforms, check_backend
from asradv_core.testing.toy import ToyBackend, toy_speech

__all__ = ["CHECKS", "Outcome", "ToyBackend", "assert_conforms", "check_backend", "toy_speech"]
