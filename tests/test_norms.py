import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from asradv_core.optim import norms

NORMS = [math.inf, 2, 1]


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(NORMS), st.integers(0, 2**31), st.integers(1, 300), st.floats(1e-3, 100))
def test_projection_is_the_nearest_point_of_the_ball(norm, seed, length, radius):
    points = torch.from_numpy(np.random.default_rng(seed).normal(size=(3, length)))
    radii = torch.full((3,), radius, dtype=torch.float64)
    projected = norms.project(points, norm, radii)
    assert (norms.size(projected, norm) <= radius * (1 + 1e-9)).all()
    torch.testing.assert_close(norms.project(projected, norm, radii), projected)
    # p is the projection of x exactly when no point of the ball reaches farther along x - p.
    away, dual = points - projected, {math.inf: 1, 2: 2, 1: math.inf}[norm]
    torch.testing.assert_close((away * projected).sum(1), radius * norms.size(away, dual))


@pytest.mark.parametrize("norm", NORMS)
def test_starts_are_uniform_in_the_ball(norm):
    generator = np.random.default_rng(0)
    points = np.array([norms.uniform_in_unit_ball(generator, 3, norm) for _ in range(4000)])
    sizes = np.linalg.norm(points, norm, axis=1)
    assert sizes.max() <= 1
    assert (sizes < 0.5).mean() == pytest.approx(1 / 8, abs=0.02)
    variance = {math.inf: 1 / 3, 2: 1 / 5, 1: 1 / 10}[norm]
    assert points.var(axis=0) == pytest.approx([variance] * 3, rel=0.08)


@pytest.mark.parametrize("norm", NORMS)
def test_direction_of_a_tiny_or_zero_gradient(norm):
    direction = norms.direction(torch.tensor([[3e-30, -4e-30], [0, 0]]), norm)
    assert norms.size(direction, norm).tolist() == pytest.approx([1, 0])
