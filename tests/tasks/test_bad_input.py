"""Mistakes get an error that names the cause, before any run is spent where possible."""

from functools import partial

import numpy as np
import pytest
from helpers import NORMAL, UNIT, Counted, wave
from scipy import stats

import condquad as cq

RARE_LABELS = cq.Categorical([0, 1, 2], p=[0.98, 0.01, 0.01])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_dist": stats.norm}, r"x_dist is a family.*stats\.norm\("),
        ({"x_dist": stats.Normal}, "x_dist is a family"),
        ({"x_dist": stats.multivariate_normal}, "x_dist is a family"),
        ({"x_dist": [NORMAL, stats.gamma]}, r"x_dist\[1\] is a family"),
        ({"x_dist": stats.wishart(3, 1)}, "Transform"),
        ({"x_dist": []}, "x_dist is empty"),
        ({"x_dist": 3.0}, "x_dist is a float"),
        ({"x_dist": {("a", "b", "c"): stats.multivariate_normal([0, 0])}}, "does not match"),
        ({"x_dist": stats.norm(0, -1)}, "x_dist has invalid parameters"),
        ({"x_dist": lambda t: stats.gamma(t - 0.2)}, "invalid parameters for 'x' at theta=0"),
        ({"x_dist": lambda t: [NORMAL] * (1 + (t > 0.7))}, "changes form with θ"),
        ({"x_dist": lambda t: None}, "The result of x_dist is a NoneType"),
        ({"x_dist": lambda: NORMAL}, "It must take one θ"),
        ({"x_dist": [NORMAL] * 201}, "limit is 200"),
        ({"x_dist": cq.Transform(lambda u, t: u[:1], NORMAL)}, "phi returned 1 row"),
        ({"theta_dist": stats.uniform}, "theta_dist is a family"),
        ({"theta_dist": None}, "use cq.integrate"),
        ({"theta_dist": {"w": (1, 8)}}, r"stats\.uniform\(1, 7\)"),
        ({"x_dist": cq.Transform(lambda u, t: t * np.linalg.norm(u), [NORMAL] * 2)}, "phi gives"),
        ({"x_dist": cq.Transform(lambda u, t: u + t[0], NORMAL)}, "phi gives"),
        ({"store": True}, "store is True"),
        ({"rng": 0.5}, "rng is 0.5"),
        ({"budget": 3}, "budget is 3, which is too small. Give at least 4"),
        ({"budget": 8, "method": "two-stage"}, "at least 9"),
        ({"budget": 20, "n_theta": 16, "method": "two-stage"}, "at least 48"),
        ({"theta_dist": RARE_LABELS, "method": "two-stage", "rng": 0}, "needs 3 values of θ"),
        ({"budget": 12.5}, "whole number"),
        ({"budget": 10**9}, "limit is 2,000,000"),
        ({"method": "fast"}, "method is 'fast'. Use one of"),
        ({"design": "grid"}, "design is 'grid'"),
        ({"kernel": cq.RBF}, "Give an instance"),
        ({"kernel": cq.RBF([1, 2])}, "2 lengthscales for 1 input"),
        ({"tol": -1}, "tol is -1"),
        ({"tol": "1%"}, "tol is '1%'"),
        ({"rng": -1}, "rng is -1"),
        ({"timeout": 0}, "timeout is 0"),
        ({"timeout": np.nan}, "timeout is nan"),
        ({"timeout": "60"}, "timeout is '60'"),
        ({"chunk_size": 0}, "chunk_size is 0"),
        ({"vectorized": "False"}, "vectorized is 'False'"),
        ({"progress": "no"}, "progress is 'no'"),
        ({"skip_failed": "no"}, "skip_failed is 'no'"),
        ({"store": 3}, "store is 3"),
        ({"executor": 4}, "executor is 4"),
    ],
)
def test_refused_before_any_run(change, message):
    f = Counted(wave)
    with pytest.raises((TypeError, ValueError), match=message):
        cq.parametric(f, **{"x_dist": NORMAL, "theta_dist": UNIT, "budget": 32, "rng": 0} | change)
    assert not f.calls


@pytest.mark.parametrize(
    ("make", "message"), [(lambda: cq.Matern(2), "nu is 2"), (lambda: cq.RBF(0), "positive")]
)
def test_bad_kernels(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_f_with_the_wrong_arguments():
    with pytest.raises(TypeError, match=r"f\(x, theta\)"):
        cq.parametric(lambda x: x, NORMAL, UNIT, budget=16)
    with pytest.raises(TypeError, match=r"Unknown option.*seed"):
        cq.integrate(np.cos, NORMAL, budget=16, seed=0)


@pytest.mark.parametrize("inputs", [2, 4, 5, 6])
@pytest.mark.parametrize(
    "f",
    [
        lambda x, t: x.T @ x,
        lambda x, t: x @ x,
        lambda x, t: x.sum(),
        lambda x, t: x.sum(axis=0),
        lambda x, t: x.T,
        lambda x, t: x[:, :1] + t,
        lambda x, t: np.array([t] * 5),
    ],
    ids=range(7),
)
def test_wrong_output_shapes_never_pass(f, inputs):
    with pytest.raises((ValueError, cq.RunError), match="vectorized=False"):
        cq.parametric(f, [NORMAL] * inputs, UNIT, budget=32, rng=0)


@pytest.mark.parametrize("outputs", [4, 5])
def test_as_many_outputs_as_runs_in_a_call(outputs):
    estimate = cq.integrate(lambda x: x[:, None] + np.arange(outputs), NORMAL, budget=16, rng=0)
    np.testing.assert_allclose(estimate.mean, np.arange(outputs), atol=1e-4)


@pytest.mark.parametrize(
    ("result", "kind", "message"),
    [
        (None, cq.RunError, "None"),
        ("high", cq.RunError, "real numbers"),
        (1j, ValueError, "complex"),
    ],
)
def test_results_that_are_not_numbers(result, kind, message):
    with pytest.raises(kind, match=message):
        cq.integrate(lambda x: result, NORMAL, budget=8, vectorized=False)


@pytest.mark.parametrize(
    ("theta", "message"),
    [
        (0.5, "holds 2 value"),
        ([0.1, 0.2, 0.3], "holds 2 value"),
        ([0.1, np.nan], "finite"),
        ({"a": 1}, "lacks"),
        (None, "missing"),
    ],
)
def test_theta_of_the_wrong_form(theta, message):
    posterior = cq.parametric(
        lambda x, t: x + t["a"], NORMAL, {"a": UNIT, "b": UNIT}, budget=12, rng=0
    )
    with pytest.raises((TypeError, ValueError), match=message):
        posterior(theta)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_failed_runs_are_named_and_the_others_kept(bad):
    with pytest.raises(
        cq.RunError, match=rf"run \d+ \(theta=.*, x=.*\): the result is {bad}"
    ) as caught:
        cq.parametric(lambda x, t: np.where(x > 1.5, bad, x + t), NORMAL, UNIT, budget=40, rng=0)
    finished, failed = caught.value.finished, caught.value.failed
    assert len(finished) + len(failed) == 39
    assert (failed.x > 1.5).all()
    np.testing.assert_array_equal(finished.y, finished.x + finished.theta)


@pytest.mark.parametrize("timeout", [np.inf, 1e300])
def test_an_endless_timeout_is_none(timeout):
    assert cq.integrate(lambda x: x, UNIT, budget=8, timeout=timeout).mean == pytest.approx(
        0.5, 0.01
    )


@pytest.mark.parametrize(
    ("outer", "outputs", "most"),
    [
        (np.mean, 1, 0),
        (lambda i: i[0], 2, 0),
        (lambda i: np.max(i) - i, 2, 0),
        (lambda i: i[:, 0] / i[:, 1].sum(), 2, 6),
        (lambda i: i.max(axis=1), 1, 6),
        (lambda i: i.max(axis=-1), 1, 6),
        (lambda i: max(i, 0), 1, 6),
        (lambda i: i @ [1, 2, 3], 2, 6),
    ],
)
def test_a_wrong_outer_is_refused_early(outer, outputs, most):
    f = Counted(lambda x, t: np.squeeze(np.outer(x + t, np.ones(outputs))))
    with pytest.raises(ValueError, match=r"outer .*one row, for each row"):
        cq.nested(f, NORMAL, UNIT, outer, budget=64, rng=0)
    assert f.runs <= most


def test_an_outer_may_need_its_own_outputs_and_values():
    def outer(i):
        if (i < 5).any():
            raise ValueError("out of range")
        return np.log(i[..., 6])

    def f(x, t):
        return np.outer(10 + t + x, np.ones(7))

    truth = 11 * np.log(11) - 10 * np.log(10) - 1
    assert cq.nested(f, NORMAL, UNIT, outer, budget=16, rng=0).mean == pytest.approx(truth, 1e-3)


@pytest.mark.parametrize("call", [partial(cq.evppi, of=0), cq.sobol_indices])
def test_calls_without_theta_refuse_a_function_as_x_dist(call):
    with pytest.raises(TypeError, match="there is no θ"):
        call(np.cos, lambda t: NORMAL, budget=16)


def test_f_may_overwrite_its_arguments():
    def f(x):
        x *= 2
        return x**2

    assert cq.integrate(f, NORMAL, budget=16, rng=0).mean == pytest.approx(4, abs=1e-3)


def test_whole_floats_count(tmp_path):
    def mean(budget, groups, size, seed):
        options = {"n_theta": groups, "chunk_size": size, "store": tmp_path / f"{seed!r}.db"}
        posterior = cq.parametric(wave, NORMAL, UNIT, budget=budget, rng=seed, **options)
        return posterior.sample(0.5, size, seed).tolist()

    assert mean(24.0, 4.0, 3.0, 1.0) == mean(24, 4, 3, 1)
    assert cq.Rule(cq.Draws((2.0, 3.0)), 8.0, rng=0.0).nodes.shape == (8, 2, 3)
