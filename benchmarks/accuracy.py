"""Error, coverage and width of `parametric` on a set of problems."""

import argparse

import numpy as np
from harness import SETS, Score, by_case, trial
from publishing import table
from scipy import stats

# Median errors at 256 runs. docs/accuracy.md says how they were measured.
BEST_PEER = {
    "linear2": 4.04e-4,
    "linear10": 5.56e-3,
    "sir": 128.0,
    "butterfly": 5.06e-2,
    "health": 1.11,
    "dose": 4.23e-4,
    "rough": 7.57e-6,
    "exceedance": 2.21e-2,
}
PUBLISHED_CODE = {"linear2": 0.089, "linear10": 2.7, "sir": 1250, "butterfly": 0.52, "health": 877}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=["reference"], help=f"problems, or {list(SETS)}"
    )
    parser.add_argument("--budgets", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--design", default="auto")
    args = parser.parse_args()
    names = [name for given in args.names for name in SETS.get(given, [given])]
    cases = [(name, budget) for name in names for budget in args.budgets]
    options = {"method": args.method, "design": args.design}
    trials = by_case(trial, cases, range(args.seeds), "fits", options)
    scores = {case: Score.of(each) for case, each in trials.items()}

    rival = PUBLISHED_CODE if args.method == "two-stage" else BEST_PEER
    leads = {
        n: rival[n] / scores[n, 256].error for n in names if n in rival and 256 in args.budgets
    }
    header = ["Problem"] + [
        f"{what} {b}" for b in args.budgets for what in ("Error", "Cover", "Width")
    ]
    rows = [
        [name]
        + [
            text
            for b in args.budgets
            for s in [scores[name, b]]
            for text in (f"{s.error:.2g}", f"{s.coverage:.2f}", f"{s.width:.1f}")
        ]
        + [f"{leads[name]:.3g}" if name in leads else ""] * bool(leads)
        for name in names
    ]
    print(table(header + ["Lead"] * bool(leads), rows), end="\n\n")
    for budget in args.budgets:
        _, cover, width, seconds = np.transpose(
            [list(vars(scores[n, budget]).values()) for n in names]
        )
        print(
            f"{budget} runs: coverage {cover.mean():.3f} pooled, {cover.min():.2f} least; width "
            f"{np.median(width):.1f} median, {width.max():.1f} most; {seconds.mean():.2f} s a call"
        )
    if leads:
        values = list(leads.values())
        print(f"Lead: geometric mean {stats.gmean(values):.3g}, worst {min(values):.3g}")


if __name__ == "__main__":
    main()
