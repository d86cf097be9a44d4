"""Fixed-weight layers call private operators. Each must equal torch's public layer."""

import pytest
import torch
from torch.nn import functional

from asradv_core.toolkit import Chain, Conv, Gelu, Linear, Precision, Relu, Silu

GEOMETRY = {"stride": 2, "padding": 3, "dilation": 2, "groups": 2}
needs_x86 = pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="needs FBGEMM")


@pytest.mark.parametrize(
    ("precision", "slack"),
    [
        (Precision(torch.float32, torch.float32), 1e-5),
        (Precision(torch.bfloat16, torch.bfloat16), 2e-2),
        pytest.param(Precision(torch.float32, torch.float32, True), 1e-3, marks=needs_x86),
    ],
)
@pytest.mark.parametrize("kind", ["linear", "conv", "gelu", "silu", "relu"])
def test_a_layer_and_its_gradient_equal_torchs(kind, precision, slack):
    matrix, kernel, bias = torch.randn(6, 8), torch.randn(6, 4, 3), torch.randn(6)
    layer, public = {
        "linear": (Linear(matrix, bias, precision), lambda x: functional.linear(x, matrix, bias)),
        "conv": (
            Conv(kernel, bias, precision, **GEOMETRY),
            lambda x: functional.conv1d(x.mT, kernel, bias, **GEOMETRY).mT,
        ),
        "gelu": (Gelu(precision), functional.gelu),
        "silu": (Silu(precision), functional.silu),
        "relu": (Relu(precision, None), functional.relu),
    }[kind]
    # Often enough that the weights get packed.
    for _ in range(10):
        x = torch.randn(2, 9, 8, requires_grad=True)
        ours, theirs = Chain([layer], precision)(x.clone()), public(x)
        along = torch.randn_like(theirs)
        gradients = [torch.autograd.grad(y, x, along)[0] for y in (ours, theirs)]
        for found, expected in ((ours, theirs), gradients):
            assert (found - expected).norm() < slack * expected.norm()
