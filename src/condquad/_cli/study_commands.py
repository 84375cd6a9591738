"""run, ask, tell, status and report."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .problem import load_problem, read_limits, read_rule
from .terminal import say

if TYPE_CHECKING:
    from .._results.posterior import Posterior
    from .._study.study import Study
    from .report import Output


def _open(problem: Path, store: Path | None, apply: str | None = None, **options: Any) -> "Study":
    from .._study.study import Study
    from .._tasks.probability import chance_question, check_method

    names = load_problem(problem)
    if limits := read_limits(problem):
        check_method(options.get("method"))
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: names[name] for name in ("bounds", "goal") if name in names}
    rule = read_rule(problem, apply)
    if apply and callable(goal := given.get("goal")):
        given["goal"] = lambda posterior: goal(rule(posterior))
    if apply and limits:
        raise ValueError(
            f"{problem} sets above or below, which are limits on f itself. With --apply, define a "
            "goal such as lambda p: p.outcome(0.5).probability(above=3) in their place."
        )
    study = Study(names["x_dist"], names.get("theta_dist"), store=store or False, **given)
    if limits:
        study._fits.question = chance_question(limits, study._plan)
    return study


def _report(
    study: "Study",
    posterior: "Posterior",
    problem: Path,
    apply: str | None,
    at: list[str],
    output: "Output",
    explained: bool = False,
) -> None:
    from .._results.goal import checked
    from .report import report_posterior

    goal = load_problem(problem).get("goal")
    output = replace(output, settings=study._options.settings)
    posterior = read_rule(problem, apply)(posterior)
    limits = study._fits.question.limits
    report_posterior(posterior, at, output, limits, goal and checked(goal), explained)


def _confirm(study: "Study", problem: Path) -> None:
    """Refuse stored runs that another f made."""

    names = load_problem(problem)
    if callable(names.get("f")):
        study._confirm(names["f"], names.get("vectorized", True))


def _rehearse(problem: Path, at: list[str], output: "Output", **options: Any) -> "Study":
    """A study in memory, so that a slip costs no run and leaves the study file as it is."""
    import numpy as np

    from .report import read_request

    study = _open(problem, None, **options)
    if points := read_request(study._family.theta, at, output):
        study._family.at(np.array(points))  # x_dist may be invalid there
    return study


def run(
    problem: o.ProblemFile,
    running: o.Running,
    tol: Annotated[float | None, Option(help="Stop at this 95% half-width.")] = None,
    rtol: Annotated[float | None, Option(help="Stop at this half-width relative to I.")] = None,
    method: o.Method = None,
    design: o.Design = None,
    apply: o.Apply = None,
    at: o.At = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Run f, fit and report. Repeat the command to continue after a stop."""
    from .._programs.program import Program
    from .report import Output
    from .running import files_in_use, find_f, supervised

    store = running.store
    again = o.repeated(
        store=store, skip_failed=running.skip_failed, apply=apply, at=at, level=reporting.level
    )
    in_use = [problem, *files_in_use(running)]
    output = Output(reporting, in_use, command=["report", problem, *again])
    o.check_above_zero(tol=tol, rtol=rtol)
    f = find_f(problem, running, "Define it, give --command, or use ask and tell.")
    trial = _rehearse(problem, at or [], output, apply=apply, method=method, design=design)
    if not store.expanduser().exists():  # an existing file's own options set its limits
        trial._plan.read_budget(running.budget)
    if isinstance(f, Program):
        trial._prepared(f, running.timeout)
    study = _open(problem, store, apply, method=method, design=design, rng=running.seed)
    study._from_command_line = running.command is not None
    with supervised(f, problem, running) as options:
        posterior = study.run(f, tol=tol, rtol=rtol, **options)
    _report(study, posterior, problem, apply, at or [], output)


def ask(
    problem: o.ProblemFile,
    runs: Annotated[int, o.count("How many new runs to ask for.", 0, names=("--runs", "-n"))] = 0,
    store: o.StoreFile = o.DEFAULT_STORE,
    pending: Annotated[
        bool, Option("--pending", help="Also list the runs that await a result.")
    ] = False,
    retry: Annotated[bool, Option("--retry", help="Also list the runs that failed.")] = False,
    same_f: o.SameF = False,
    out: o.Out = None,
    method: o.Method = None,
    design: o.Design = None,
    seed: o.Seed = None,
) -> None:
    """Write a CSV of runs to make elsewhere."""
    from .._arguments import read_count
    from .destinations import check_writable, text_format
    from .exchange import runs_as_csv
    from .report import emit

    if not (runs or pending or retry):
        raise ValueError("Say which runs to list: --runs N for new ones, --pending or --retry.")
    read_count(runs, "--runs", 0)
    if out:
        check_writable("--out", out, [problem, store.expanduser()])
        text_format(out, "csv")
        if out.exists():
            raise ValueError(
                f"{out} exists, and may hold results. Remove it, or choose another --out."
            )
    study = _open(problem, store, method=method, design=design, rng=seed)
    if any(shape for _, shape in study._family.layout.random):
        raise ValueError(
            "x_dist holds Draws, which fit in no CSV row. Use run --command, or a Seed."
        )
    if not same_f:
        _confirm(study, problem)
    ids = [
        *(study.pending.ids if pending else ()),
        *(study.failed.ids if retry else ()),
        *(study.ask(runs).ids if runs else ()),
    ]
    emit(runs_as_csv(study._store, study._store.read(ids=[int(id_) for id_ in ids])), out)


def tell(
    results: Annotated[
        Path, Argument(help="A CSV, xlsx or Parquet table with an id column and the results.")
    ],
    store: o.StoreFile = o.DEFAULT_STORE,
    y: Annotated[
        str | None, Option(help="The result columns, if there are several others.")
    ] = None,
    decimal: o.Decimal = None,
    na_values: o.NaValues = None,
) -> None:
    """Record results, all or none. NA marks a failed run, and a blank one not yet made."""
    from .._study.results import check_for_marks, declare_na_values
    from .._study.store import Store
    from .._tables.sheet import Sheet
    from .exchange import tell_from

    study = Store(store, create=False)
    sheet = Sheet(results, decimal, ["id"])
    with study.transaction():
        declare_na_values(study, na_values)
        summary = tell_from(study, sheet, o.split_names(y))
    say(summary)
    check_for_marks(study, study.read("finished"))


def _one_study(file: Path | None, store: Path) -> Path:
    if file and store not in (o.DEFAULT_STORE, file):
        raise ValueError(f"{file} is a study, and --store names another. Give one of them.")
    return file or store


def status(
    file: Annotated[Path | None, Argument(help="The study file, in place of --store.")] = None,
    store: o.StoreFile = o.DEFAULT_STORE,
) -> None:
    """Show progress and failures."""
    from .._study.results import describe_failures, tally
    from .._study.store import Store

    study = Store(_one_study(file, store), create=False)
    with study.transaction(write=False):
        say(f"{study.count()} runs: {tally(study)}")
        for line in describe_failures(study, 20) if study.count("failed") else ():
            say(f"  {line}")


def report(
    file: Annotated[
        Path | None, Argument(help="A study file, or the problem file of the study in --store.")
    ] = None,
    store: o.StoreFile = o.DEFAULT_STORE,
    skip_failed: o.SkipFailed = False,
    same_f: o.SameF = False,
    na_values: o.NaValues = None,
    apply: o.Apply = None,
    at: o.At = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Report I(theta), or a probability, from the finished runs."""
    from .._study.store import Store
    from .destinations import is_study
    from .report import Output
    from .saved_report import report_saved

    problem = file
    if file and is_study(file.expanduser()):
        store = _one_study(file, store)
        problem = None
    files: list[str | Path] = [problem, "--store", store] if problem else [store]
    flags = o.repeated(
        skip_failed=skip_failed, na_values=na_values, apply=apply, at=at, level=reporting.level
    )
    again = ["report", *files, *flags]
    output = Output(reporting, [problem, store.expanduser()], command=again)
    rule = read_rule(problem, apply)
    if problem is None:
        report_saved(store, {}, at or [], output, skip_failed, na_values, rule)
        return
    with closing(Store(store, create=False)) as stored:
        is_result = stored.get("table") or "evidence" in (stored.get("question") or {})
    if is_result:  # which no problem file's question can replace
        report_saved(store, load_problem(problem), at or [], output, skip_failed, na_values, rule)
        return
    _rehearse(problem, at or [], output)
    study = _open(problem, store, apply, na_values=na_values)
    if not same_f:
        _confirm(study, problem)
    _report(
        study, study.fit(skip_failed=skip_failed), problem, apply, at or [], output, explained=True
    )
