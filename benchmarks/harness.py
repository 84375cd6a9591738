"""What the benchmarks share: scoring, parallel jobs, and their command line."""

import argparse
import hashlib
import inspect
import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from scipy import stats

import condquad as cq
from benchmarks.problems import applied, awkward, processes, published, reference

DATA = Path(os.environ.get("CONDQUAD_DATA", Path(__file__).parents[2] / "shared" / "data"))
SETS = {
    "reference": reference.PARAMETRIC,
    "development": awkward.DEVELOPMENT,
    "reporting": awkward.REPORTING,
    "applied": applied.PROBLEMS,
    "published": published.PROBLEMS,
    "stochastic": processes.STOCHASTIC,
}
PROBLEMS = {name: problem for group in SETS.values() for name, problem in group.items()}
# Reporting problems through which a fault was found. They stay in every table, and are marked.
SHOWED_FAULTS = {
    "Friedman",
    "Ishigami",
    "OTL circuit",
    "Sobol g",
    "ackley",
    "best of two",
    "binomial trial",
    "branin",
    "cauchy response",
    "gaussian peak 5",
    "linkletter sine",
    "noisy growth",
    "zhou",
}


def run_all(function, jobs, label):
    """function(*job) for each job, with one single-threaded process for each core."""
    jobs, before = list(jobs), os.environ.copy()
    if not jobs:
        return []
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    quiet = {"initializer": warnings.simplefilter, "initargs": ("ignore",)}
    try:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), **quiet) as pool:
            results = pool.map(function, *zip(*jobs, strict=True))
            console = Console(stderr=True)
            shown = {"console": console, "transient": True, "disable": not console.is_terminal}
            return list(track(results, label, len(jobs), **shown))
    finally:
        os.environ.clear()
        os.environ.update(before)


def quantiles(dist, uniforms):
    """Draws of a SciPy distribution, or a list of them, from (n, d) uniforms."""
    if isinstance(dist, list):
        return np.column_stack([d.ppf(u) for d, u in zip(dist, uniforms.T, strict=True)])
    if hasattr(dist, "dim"):
        return dist.mean + stats.norm.ppf(uniforms) @ np.linalg.cholesky(dist.cov).T
    return dist.ppf(uniforms[:, 0])


def probabilities(dist, values):
    """The inverse of `quantiles`."""
    if isinstance(dist, list):
        return np.column_stack([d.cdf(v) for d, v in zip(dist, values.T, strict=True)])
    if hasattr(dist, "dim"):
        return stats.norm.cdf(
            np.linalg.solve(np.linalg.cholesky(dist.cov), (values - dist.mean).T).T
        )
    return dist.cdf(values)[:, None]


def dimension(dist):
    return len(dist) if isinstance(dist, list) else getattr(dist, "dim", 1)


def first_output(values):
    return np.reshape(values, (len(values), -1))[:, 0]


def questions(problem):
    """32 fixed values of θ, and the exact I at each."""
    sobol = stats.qmc.Sobol(dimension(problem.theta_dist), seed=np.random.default_rng(123))
    thetas = quantiles(problem.theta_dist, sobol.random(32))
    return thetas, first_output(problem.truth(thetas))


@cache
def _truths_folder():
    """A new one whenever a problem changes, or the way in which θ is drawn."""
    here = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(here.glob("problems/*.py"))]
    sources += [inspect.getsource(each).encode() for each in (questions, quantiles)]
    return here / "results" / f"truths-{hashlib.sha256(b''.join(sources)).hexdigest()[:12]}"


def _kept(path, compute):
    """The arrays in this file, which `compute()` gives if there is none."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{os.getpid()}.npz")  # another worker may be reading
        np.savez(draft, *compute())
        draft.replace(path)
    with np.load(path) as kept:
        return tuple(kept.values())


@cache
def named_questions(name):
    """Kept on disk, since many a truth takes longer than a fit."""
    return _kept(_truths_folder() / f"{name}.npz", lambda: questions(PROBLEMS[name]))


def error_floor(name):
    """Errors below this count as equal."""
    return 1e-9 * named_questions(name)[1].std()


def lead(name, peer_error, error):
    return max(peer_error, error_floor(name)) / max(error, error_floor(name))


@dataclass(frozen=True)
class Trial:
    """Errors of one estimate at one or more points, and its 95% interval less the truth."""

    errors: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seconds: float = 0.0

    @classmethod
    def of(cls, estimate, truth, seconds=0.0):
        columns = (estimate.mean, *estimate.interval())
        return cls(*(first_output(np.atleast_1d(column)) - truth for column in columns), seconds)

    @classmethod
    def symmetric(cls, errors, half_widths):
        return cls(errors, errors - half_widths, errors + half_widths)

    @property
    def half_widths(self):
        return (self.high - self.low) / 2

    @property
    def covered(self):
        return (self.low <= 0) & (self.high >= 0)


def trial(name, budget, seed, options):
    problem, (thetas, truth), start = PROBLEMS[name], named_questions(name), time.perf_counter()
    posterior = cq.parametric(
        problem.f, problem.x_dist, problem.theta_dist, budget=budget, rng=seed, **options
    )
    return Trial.of(posterior(thetas), truth, time.perf_counter() - start)


@cache
def _trials_folder():
    """A new one whenever the library changes."""
    sources = [path.read_bytes() for path in sorted(Path(cq.__file__).parent.rglob("*.py"))]
    sources.append(inspect.getsource(trial).encode())
    return _truths_folder() / f"trials-{hashlib.sha256(b''.join(sources)).hexdigest()[:12]}"


def shared_trial(name, method, budget, seed, design="auto"):
    """Kept on disk, so that every table and figure of these runs shows the same numbers."""
    path = _trials_folder() / f"{name}, {method}, {budget}, {seed}, {design}.npz"

    def measure():
        found = trial(name, budget, seed, {"method": method, "design": design})
        return found.errors, found.low, found.high

    return Trial(*_kept(path, measure))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@dataclass(frozen=True)
class Score:
    error: float  # the median over trials of the RMSE
    coverage: float
    width: float  # the median RMS half-width over 1.96 × error; 1 is ideal
    seconds: float

    @classmethod
    def of(cls, trials):
        error = np.median([rms(t.errors) for t in trials])
        inside = np.concatenate([t.covered for t in trials])
        width = np.median([rms(t.half_widths) for t in trials]) / (1.96 * error)
        return cls(error, inside.mean(), width, np.mean([t.seconds for t in trials]))


def by_case(function, cases, seeds, label, *extra):
    """{case: [function(*case, seed, *extra) for each seed]}"""
    results = iter(run_all(function, [(*c, s, *extra) for c in cases for s in seeds], label))
    return {case: [next(results) for _ in seeds] for case in cases}


def command_line(reports, on_request=()):
    """Run the functions that are named, or else all of `reports`. Each has its default `seeds`."""
    known = {job.__name__: job for job in (*reports, *on_request)}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("names", nargs="*", metavar="REPORT", help=", ".join(known))
    parser.add_argument("--seeds", type=int, help="in place of each report's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    if options.seeds is not None and options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for job in [known[name] for name in options.names] or reports:
        start = time.perf_counter()
        job(**({"seeds": options.seeds} if options.seeds else {}))
        print(f"{job.__name__}: {time.perf_counter() - start:.0f} s", flush=True)
