"""run, ask, tell, status and report."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .terminal import say

if TYPE_CHECKING:
    from .._results.posterior import Posterior
    from .._study.study import Study
    from .report import Output

_DAY = 86_400.0


def _open(problem: Path, store: Path | None, **options: Any) -> "Study":
    from .._study.study import Study
    from .._tasks.probability import chance_question, check_method
    from .problem import load_problem, read_limits

    names = load_problem(problem)
    if limits := read_limits(problem):
        check_method(options.get("method"))
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: names[name] for name in ("bounds", "goal") if name in names}
    study = Study(names["x_dist"], names.get("theta_dist"), store=store or False, **given)
    if limits:
        study._fits.question = chance_question(limits, study._plan)
    return study


def _report(
    study: "Study", posterior: "Posterior", at: list[str], output: "Output", explained: bool = False
) -> None:
    from .report import report_chance, report_posterior

    output = replace(output, about=replace(output.about, settings=study._options.settings))
    if limits := study._fits.question.limits:
        report_chance(posterior, at, output, limits)
    else:
        report_posterior(posterior, at, output, study._fits.goal, explained)


def _confirm(study: "Study", problem: Path) -> None:
    """Refuse stored runs that another f made."""
    from .problem import load_problem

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
    budget: Annotated[int, o.count("The most runs in all, counting those already made.", 1)],
    store: o.StoreFile = o.DEFAULT_STORE,
    workers: Annotated[int, o.count("How many runs to make at once.", 1, 1024)] = 1,
    command: Annotated[
        str | None, Option(help="A program in place of f, as in 'Rscript sim.R {x} {theta}'.")
    ] = None,
    template: Annotated[
        list[Path] | None,
        Option(
            help="An input file of the program, with <%= name %> for inputs. It may be repeated."
        ),
    ] = None,
    copy: Annotated[
        Path | None, Option(help="A case folder, of which each run starts from a copy.")
    ] = None,
    results: Annotated[
        Path | None, Option(help="The file of results that the program writes in its folder.")
    ] = None,
    keep_runs: Annotated[
        bool, Option("--keep-runs", help="Keep the folder of every run, not only of failed ones.")
    ] = False,
    timeout: Annotated[
        float | None, Option(min=1e-3, help="Seconds a run may take; a day for a program.")
    ] = None,
    tol: Annotated[float | None, Option(help="Stop at this 95% half-width.")] = None,
    rtol: Annotated[float | None, Option(help="Stop at this half-width relative to I.")] = None,
    overlap: Annotated[
        bool, Option("--overlap", help="Keep workers busy, at the cost of repeatability.")
    ] = False,
    retry: Annotated[bool, Option("--retry", help="Try the failed runs again.")] = False,
    skip_failed: o.SkipFailed = False,
    same_f: Annotated[
        bool, Option("--same-f", help="Keep the stored runs unchecked, though f has changed.")
    ] = False,
    method: o.Method = None,
    design: o.Design = None,
    seed: o.Seed = None,
    at: o.At = None,
    level: o.Level = 0.95,
    form: o.Form = None,
    out: o.Out = None,
    plot: o.Plot = None,
) -> None:
    """Run f, fit and report. Repeat the command to continue after a stop."""
    import multiprocessing
    from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

    from .._programs.command import split_command
    from .._programs.program import Program
    from .problem import ProblemFunction, load_problem
    from .report import Output
    from .sections import About
    from .stopping import stoppable

    again = o.repeated(store=store, skip_failed=skip_failed, at=at, level=level)
    scripts = [Path(word) for word in split_command(command or "") if os.path.isfile(word)]  # noqa: PTH113
    in_use = [problem, store.expanduser(), *scripts, *(template or [])]
    output = Output(form, out, plot, level, in_use, About(command=["report", problem, *again]))
    if command is None and (template or copy or results or keep_runs):
        raise ValueError(
            "--template, --copy, --results and --keep-runs are for a program. Give --command."
        )
    for option, value in (("--tol", tol), ("--rtol", rtol), ("--timeout", timeout)):
        if value is not None and not value > 0:
            raise ValueError(f"{option} is {value}. Give a positive number.")
    names = load_problem(problem)
    if command is None and not callable(names.get("f")):
        raise ValueError(
            f"{problem} does not define f. Define it, give --command, or use ask and tell."
        )
    trial = _rehearse(problem, at or [], output, method=method, design=design)
    if not store.expanduser().exists():  # an existing file's own options set its limits
        trial._plan.read_budget(budget)
    executor: Executor | None = None
    if command is not None:
        reader = results or (names["results"] if callable(names.get("results")) else None)
        files: dict[str, Any] = {"templates": template or (), "copy": copy, "results": reader}
        f = Program(
            command, folder=f"{store}-runs", keep=keep_runs, timeout=timeout or _DAY, **files
        )
    else:
        f = names["f"]
    if isinstance(f, Program):
        trial._prepared(f, timeout)
        executor = ThreadPoolExecutor(workers) if workers > 1 else None
    elif workers > 1:
        f = ProblemFunction(problem)
        executor = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    study = _open(problem, store, method=method, design=design, rng=seed)
    study._from_command_line = command is not None
    with stoppable(store, executor):
        posterior = study.run(
            f,
            budget=budget,
            tol=tol,
            rtol=rtol,
            vectorized=command is None and names.get("vectorized", True),
            executor=executor,
            timeout=timeout if command is None else None,
            overlap=overlap,
            retry=retry,
            skip_failed=skip_failed,
            same_f=same_f,
        )
    _report(study, posterior, at or [], output)


def ask(
    problem: o.ProblemFile,
    runs: Annotated[int, o.count("How many new runs to ask for.", 0, names=("--runs", "-n"))] = 0,
    store: o.StoreFile = o.DEFAULT_STORE,
    pending: Annotated[
        bool, Option("--pending", help="Also list the runs that await a result.")
    ] = False,
    retry: Annotated[bool, Option("--retry", help="Also list the runs that failed.")] = False,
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
) -> None:
    """Record results, all or none. NA marks a failed run, and a blank one not yet made."""
    from .._study.store import Store
    from .._tables.sheet import Sheet
    from .exchange import tell_from

    say(tell_from(Store(store, create=False), Sheet(results, decimal, ["id"]), o.split_names(y)))


def status(store: o.StoreFile = o.DEFAULT_STORE) -> None:
    """Show progress and failures."""
    from .._study.results import describe_failures, tally
    from .._study.store import Store

    study = Store(store, create=False)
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
    at: o.At = None,
    level: o.Level = 0.95,
    form: o.Form = None,
    out: o.Out = None,
    plot: o.Plot = None,
) -> None:
    """Report I(theta), or a probability, from the finished runs."""
    from .._study.store import Store
    from .destinations import is_study
    from .problem import load_problem
    from .report import Output
    from .saved_report import report_saved
    from .sections import About

    problem = file
    if file and is_study(file.expanduser()):
        if store not in (o.DEFAULT_STORE, file):
            raise ValueError(f"{file} is a study, and --store names another. Give one of them.")
        store = file
        problem = None
    files: list[str | Path] = [problem, "--store", store] if problem else [store]
    again = ["report", *files, *o.repeated(skip_failed=skip_failed, at=at, level=level)]
    output = Output(form, out, plot, level, [problem, store.expanduser()], About(command=again))
    if problem is None:
        report_saved(store, {}, at or [], output, skip_failed)
        return
    with closing(Store(store, create=False)) as stored:
        is_result = stored.get("table") or "evidence" in (stored.get("question") or {})
    if is_result:  # which no problem file's question can replace
        report_saved(store, load_problem(problem), at or [], output, skip_failed)
        return
    _rehearse(problem, at or [], output)
    study = _open(problem, store)
    _confirm(study, problem)
    _report(study, study.fit(skip_failed=skip_failed), at or [], output, explained=True)
