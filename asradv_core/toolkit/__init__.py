"""Parts for plugin authors. docs/writing-a-plugin.md says what each is for."""

from asradv_core.audio.clip import Samples
from asradv_core.audio.files import find_audio
from asradv_core.errors import first_line
from asradv_core.host import listed, sent
from asradv_core.settings import COUNT, Settings, between, setting
from asradv_core.tensors import FiniteRoots, fit, length_mask, pad, scale_gradient, unpad, unwrapped
from asradv_core.toolkit.conformer import ConformerLayer, FastConformer
from asradv_core.toolkit.hub import (
    is_offline,
    pretrained,
    quiet_libraries,
    require_folder_or_hub_name,
    require_trained,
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
    Silu,
    choose_precision,
    fine_head,
    is_stock,
)
from asradv_core.toolkit.shaping import Shaping, at_depth
from asradv_core.toolkit.table import decode_text, read_table

__all__ = [
    "COUNT",
    "Chain",
    "ConformerLayer",
    "Conv",
    "FastConformer",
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
    "Silu",
    "at_depth",
    "between",
    "choose_precision",
    "decode_text",
    "find_audio",
    "fine_head",
    "first_line",
    "fit",
    "is_offline",
    "is_stock",
    "length_mask",
    "listed",
    "pad",
    "pretrained",
    "quiet_libraries",
    "read_table",
    "require_folder_or_hub_name",
    "require_trained",
    "revision_of",
    "scale_gradient",
    "sent",
    "setting",
    "unpad",
    "unwrapped",
]
