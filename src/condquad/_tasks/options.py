"""The options of `parametric`, as the other calls pass them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

from .._arrays.na_values import GivenNaValues
from .._emulators.bounds import GivenBounds
from .._kernels.kernels import Kernel
from .._measures.composition import as_transform
from .._measures.family import read_fixed
from .._measures.measure import Measure
from .._measures.scipy_families import is_function
from .._measures.transform import Transform
from .._results.posterior import Posterior
from .._study.plan import Plan
from .._study.stopping import GivenTolerance, Question
from .._study.study import GivenStore, Study
from .._types import Distribution, RandomState


class _StudyOptions(TypedDict, total=False):
    method: str
    design: str
    n_theta: int | None
    kernel: Kernel | None
    theta_kernel: Kernel | None
    bounds: GivenBounds
    store: GivenStore
    rng: RandomState


class Options(_StudyOptions, total=False):
    tol: GivenTolerance
    rtol: GivenTolerance
    vectorized: bool
    executor: Any
    overlap: bool
    chunk_size: int | None
    timeout: float | None
    retry: bool
    skip_failed: bool
    same_f: bool
    na_values: GivenNaValues
    progress: bool | None


@contextmanager
def finished_study(
    f: Callable[..., Any],
    x_dist: Distribution,
    theta_dist: Distribution,
    budget: int,
    options: Options,
    question: Question | Callable[[Plan], Question],
) -> Iterator[tuple[Posterior, Question]]:
    """Run a study, and guard its runs until the block ends, so that no later fault loses any.

    A question that depends on options is a function of the plan, which has the study file's too.
    """
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(
            f"Unknown option(s) {unknown}. The options are {list(Options.__annotations__)}."
        )
    for_run: dict[str, Any] = dict(options)
    for_study = {key: for_run.pop(key) for key in _StudyOptions.__annotations__ if key in options}
    study = Study(x_dist, theta_dist, **for_study)
    question = study._fits.question = question(study._plan) if callable(question) else question
    with study._guarding_runs():
        yield study.run(f, budget=budget, **for_run), question


def over_all_inputs(x_dist: Distribution, options: Options) -> Measure:
    """The distribution for a call that needs f everywhere, and not just its mean."""
    if isinstance(as_transform(x_dist), Transform):
        raise TypeError(
            "x_dist is a Transform, or holds one or a Copula of discrete marginals, whose results "
            "cannot be held fixed. Give its base, and apply phi inside f."
        )
    if is_function(x_dist):
        raise TypeError(
            "x_dist is a function, but there is no θ here. Give the distribution of all the "
            "inputs. If some depend on others, give independent ones and derive the rest inside f."
        )
    kernel = options.get("kernel")
    if (
        options.get("method") == "two-stage"
        or options.get("theta_kernel")
        or getattr(kernel, "lengthscale", None)
    ):
        raise ValueError(
            'method="two-stage", theta_kernel and set lengthscales do not apply here, as one set '
            "of runs serves every split of the inputs. Leave them out."
        )
    return read_fixed(x_dist, "x_dist", "x")
