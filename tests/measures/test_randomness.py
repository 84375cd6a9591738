"""A simulator's own randomness, as Draws or a Seed."""

import sys

import numpy as np
import pytest
from helpers import THETAS, UNIT, assert_right
from scipy import stats

import condquad as cq
from condquad._arrays.streams import compress, expand, mixed
from condquad._cli.app import main
from condquad._measures.randomness import Streams


def test_the_generator_is_splitmix64():
    """Its first outputs from the state 0, which stored studies rely on."""
    found = mixed(np.arange(1, 3, dtype=np.uint64))
    assert found.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("shape", [(3,), (40,), (2, 12), (3, 2, 5)])
def test_draws_are_independent_standard_normals(shape):
    study = cq.Study(cq.Draws(shape), design="iid", rng=0)
    draws = study.ask(4000).x
    assert draws.shape == (4000, *shape)
    flat = draws.reshape(4000, -1)
    assert np.abs(np.cov(flat.T) - np.eye(flat.shape[1])).max() < 0.1
    assert stats.kstest(flat.ravel(), "norm").pvalue > 1e-3
    slow = compress(draws, shape)
    np.testing.assert_allclose(
        compress(expand(slow, shape), shape)[:, :-1], slow[:, :-1], atol=1e-12
    )


def walk(z, theta):
    return np.exp(theta * z.cumsum(axis=1).mean(axis=1) / 10)


def walk_mean(theta, steps=50):
    return np.exp(theta**2 * ((np.arange(1, steps + 1) / steps) ** 2).sum() / 200)


def test_draws_beat_a_black_box_and_are_reproduced_from_the_file(tmp_path):
    path, seen = tmp_path / "s.db", []

    def f(z, theta):
        seen.append(z)
        return walk(z, theta)

    posterior = cq.parametric(f, cq.Draws(50), UNIT, budget=96, store=path, rng=0)
    assert_right(posterior(THETAS), walk_mean(THETAS), 0.01)
    with cq.Study(cq.Draws(50), UNIT, store=path) as study:
        runs = study.finished
    # The second call repeats a run, to check the chunks.
    np.testing.assert_allclose(runs.x, np.vstack(seen[:1] + seen[2:]), atol=1e-12)
    refit = cq.fit(runs.y, x={"z": runs.x}, theta=runs.theta, x_dist={"z": cq.Draws(50)})
    assert_right(refit(THETAS), walk_mean(THETAS), 0.01)


def test_an_f_that_hashes_its_draws_is_plain_noise():
    def f(z, theta):
        return theta + (z.sum(axis=1) * 1e6 % 1) ** 2

    assert_right(
        cq.parametric(f, cq.Draws(20), UNIT, budget=96, rng=0)(THETAS), THETAS + 1 / 3, 0.2
    )


def noisy(seed, theta):
    rng = np.random.default_rng(seed)
    return np.sin(2 * theta) + 0.3 * (rng.normal() + rng.normal() * theta)


def test_a_seed_repeats_its_run_and_the_diagnostics_suggest_draws():
    study = cq.Study(cq.Seed(), UNIT, rng=0)
    posterior = study.run(noisy, budget=64, vectorized=False)
    assert_right(posterior(THETAS), np.sin(2 * THETAS), 0.25)
    runs = study.finished
    assert (runs.x.dtype, len(set(runs.x))) == (np.int64, 64)
    assert runs.y[5] == noisy(runs.x[5], runs.theta[5])
    assert "cq.Draws" in posterior.diagnostics.notes[0]


def test_common_seeds_count_as_the_few_runs_that_they_are():
    inside = []
    for first in range(0, 80, 8):
        seeds, theta = np.repeat(first + np.arange(8), 10), np.tile(np.linspace(0, 1, 10), 8)
        y = list(map(noisy, seeds, theta))
        posterior = cq.fit(y, x={"seed": seeds}, theta=theta, x_dist={"seed": cq.Seed()})
        low, high = posterior(THETAS).interval()
        inside.append((low < np.sin(2 * THETAS)) & (np.sin(2 * THETAS) < high))
        assert (high - low).max() < 2.5
    assert np.mean(inside) >= 0.85


def test_a_program_gets_a_seed_and_a_file_of_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    problem = "import condquad as cq\nx_dist = {'z': cq.Draws((2, 3)), 'seed': cq.Seed()}\n"
    (tmp_path / "random_problem.py").write_text(problem)
    (tmp_path / "sim.py").write_text(
        "import sys\nint(sys.argv[2])\nprint(open(sys.argv[1]).readlines()[1].split()[2])"
    )
    command = f"'{sys.executable}' -S sim.py {{z}} {{seed}}"
    with pytest.raises(SystemExit, match="0"):
        main(["run", "random_problem.py", "--budget", "20", "--command", command])
    with cq.Study({"z": cq.Draws((2, 3)), "seed": cq.Seed()}, store="study.db") as study:
        np.testing.assert_allclose(study.finished.y, study.finished.x["z"][:, 1, 2], atol=1e-12)
    with pytest.raises(SystemExit, match="1"):
        main(["ask", "random_problem.py", "--runs", "2"])
    assert "Draws" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cq.Draws(0), "positive whole number"),
        (lambda: cq.Draws((1000, 1000)), "limit is 100,000"),
        (lambda: cq.Study(UNIT, cq.Seed()), "Put it in x_dist"),
        (lambda: cq.Study([UNIT, cq.Draws(3)]), "a name in a dict"),
        (
            lambda: cq.Study({"z": cq.Draws(3), "a": cq.Transform(np.exp, UNIT)}),
            "beside a Transform",
        ),
    ],
)
def test_bad_declarations(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_controls_have_mean_zero_whatever_is_seen(rng):
    streams = Streams((2, 30), seen=2)
    scores = rng.standard_normal((20_000, streams.dim))
    scores[:, 0] = 3  # a design may go far out
    controls = streams.controls(streams.values(scores))
    assert np.abs(controls.mean(axis=0)).max() < 0.03
    assert np.abs(controls.std(axis=0) - 1).max() < 0.15


def test_the_squares_of_draws_are_explained_away():
    estimate = cq.integrate(lambda z: (z**2).mean(axis=1), cq.Draws(400), budget=128, rng=0)
    plain_std = np.sqrt(2 / 400 / 128)
    assert_right(estimate, 1.0, plain_std)
    assert estimate.std < plain_std / 2


def test_noise_that_grows_with_theta_is_weighed_and_sought_out():
    def f(seeds, theta):
        noise = np.array([np.random.default_rng(seed).normal() for seed in seeds])
        return np.sin(3 * theta) + 0.03 * 10**theta * noise

    study = cq.Study(cq.Seed(), stats.uniform(), rng=0)
    ends = study.run(f, budget=200)([0.05, 0.95])
    assert_right(ends, np.sin([0.15, 2.85]), 0.12)
    assert ends.std[1] > 2.5 * ends.std[0]
    assert (study.finished.theta > 0.5).mean() > 0.6
