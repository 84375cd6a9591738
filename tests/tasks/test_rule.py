import subprocess
import sys

import array_api_strict as xp
import numpy as np
import pytest
from helpers import NORMAL, UNIT, assert_right
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import condquad as cq

RULE = cq.Rule(NORMAL, 64, rng=0)
RATES = np.linspace(0.2, 2, 6).reshape(2, 3)


def test_many_integrands_at_once():
    values = np.cos(RATES[..., None] * RULE.nodes)
    estimate = RULE.apply(values)
    assert_right(estimate, np.exp(-(RATES**2) / 2), 5e-3)
    np.testing.assert_allclose(estimate.mean, values @ RULE.weights, atol=1e-14)
    assert RULE.apply(values[1, 2]).std == pytest.approx(estimate.std[1, 2])


@pytest.mark.parametrize("kernel", [None, cq.RBF(), cq.Matern(1.5), cq.Matern(2.5, 3.0)])
def test_mixed_named_inputs(kernel):
    rule = cq.Rule(
        {"a": UNIT, "b": stats.gamma(2), "c": stats.bernoulli(0.3)}, 128, kernel=kernel, rng=0
    )
    assert_right(
        rule.apply(rule.nodes["a"] + np.exp(-rule.nodes["b"]) + rule.nodes["c"]), 1.05, 5e-3
    )


@given(st.floats(-1e3, 1e3), st.floats(-1e6, 1e6))
def test_affine_changes_pass_through(a, b):
    plain, changed = (RULE.apply(v) for v in (np.abs(RULE.nodes), a * np.abs(RULE.nodes) + b))
    assert changed.mean == pytest.approx(a * plain.mean + b, abs=1e-8)
    assert changed.std == pytest.approx(abs(a) * plain.std, abs=1e-8)


@pytest.mark.parametrize(
    ("values", "message"), [(np.ones((64, 3)), "last axis"), (np.full(64, np.nan), "finite")]
)
def test_bad_values(values, message):
    with pytest.raises(ValueError, match=message):
        RULE.apply(values)


def test_size_limit():
    with pytest.raises(ValueError, match="4,096"):
        cq.Rule(NORMAL, 10**6)


def test_another_array_library_keeps_its_type_precision_and_device():
    values = np.cos(RATES[..., None] * RULE.nodes)
    device = xp.Device("device1")
    estimate = RULE.apply(xp.asarray(values, dtype=xp.float32, device=device))
    assert (estimate.mean.device, estimate.mean.dtype) == (device, xp.float32)
    assert float(estimate.mean[1, 2]) == pytest.approx(RULE.apply(values).mean[1, 2], abs=1e-6)
    assert float(estimate.std[1, 2]) == pytest.approx(RULE.apply(values).std[1, 2], rel=0.01)


GRADIENT = """
import jax, condquad as cq
from scipy import stats
rule = cq.Rule(stats.norm(), 64, rng=0)
print(jax.jit(jax.grad(lambda a: rule.apply(jax.numpy.cos(a * rule.nodes)).mean))(1.0))
"""


@pytest.mark.slow
def test_gradients_flow_through_the_mean():
    # In a process of its own, as JAX's threads do not mix with other tests' forks.
    printed = subprocess.check_output([sys.executable, "-c", GRADIENT], text=True)
    assert float(printed) == pytest.approx(-np.exp(-0.5), abs=2e-3)
