"""Measure the peers on the problems, and keep their errors in rivals.json.

python -m benchmarks.peers.rivals [NAME ...]
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import condquad as cq
from benchmarks.harness import PROBLEMS, SETS, by_case, named_questions, rms

FILE = Path(__file__).with_name("rivals.json")
PEERS = ("qmc_gp", "emulator", "log_emulator", "chaos")
BUDGET = 128
SEEDS = 3
GROUPS = ("applied", "reporting", "published")


def _error(name, peer, seed):
    from benchmarks.peers import regressions

    problem, (thetas, truth) = PROBLEMS[name], named_questions(name)
    if isinstance(dist := problem.x_dist, cq.Transform):
        f = problem.f
        problem = replace(problem, f=lambda u, t: f(dist.phi(u, t), t), x_dist=dist.base)
    floats = replace(problem, f=lambda x, t: 1.0 * problem.f(x, t))
    return rms(
        getattr(regressions, peer)(floats, BUDGET, thetas, np.random.default_rng(seed)) - truth
    )


def errors():
    """{problem: {peer: the median error over SEEDS seeds of BUDGET runs}}"""
    return json.loads(FILE.read_text()) if FILE.exists() else {}


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for group in GROUPS for name in SETS[group]]:
        found = by_case(_error, [(name, peer) for peer in PEERS], range(SEEDS), name)
        medians = {peer: float(f"{np.median(found[name, peer]):.3g}") for peer in PEERS}
        FILE.write_text(json.dumps(errors() | {name: medians}, indent=1) + "\n")
