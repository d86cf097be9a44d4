"""For plugin authors and tests: the conformance kit and toy backends."""

from asradv_core.testing.checks import CHECKS
from asradv_core.testing.kit import Outcome, assert_conforms, check_backend
from asradv_core.testing.toy import ToyAttention, ToyBackend, ToyTransducer, toy_speech

__all__ = [
    "CHECKS",
    "Outcome",
    "ToyAttention",
    "ToyBackend",
    "ToyTransducer",
    "assert_conforms",
    "check_backend",
    "toy_speech",
]
