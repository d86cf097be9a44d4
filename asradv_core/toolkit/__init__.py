"""Parts for plugin authors. docs/writing-a-plugin.md says what each is for."""

from asradv_core.audio.clip import Samples
from asradv_core.audio.files import find_audio
from asradv_core.errors import first_line
from asradv_core.settings import Settings, between, setting
from asradv_core.tensors import FiniteRoots, length_mask, pad, scale_gradient, unpad
from asradv_core.toolkit.hub import (
    pretrained,
    quiet_libraries,
    require_folder_or_hub_name,
    revision_of,
)
from asradv_core.toolkit.kernels import (
    Chain,
    Conv,
    Fidelity,
    Gelu,
    Layer,
    Linear,
    Precision,
    Relu,
    choose_precision,
    is_stock,
)
from asradv_core.toolkit.shaping import Shaping, at_depth
from asradv_core.toolkit.table import decode_text, read_table

__all__ = [
    "Chain",
    "Conv",
    "Fidelity",
    "FiniteRoots",
    "Gelu",
    "Layer",
    "Linear",
    "Precision",
    "Relu",
    "Samples",
    "Settings",
    "Shaping",
    "at_depth",
    "between",
    "choose_precision",
    "decode_text",
    "find_audio",
    "first_line",
    "is_stock",
    "length_mask",
    "pad",
    "pretrained",
    "quiet_libraries",
    "read_table",
    "require_folder_or_hub_name",
    "revision_of",
    "scale_gradient",
    "setting",
    "unpad",
]
