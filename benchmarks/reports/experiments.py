"""The figures and tables of the experiments in docs/benchmarks.md."""

from benchmarks.harness import command_line
from benchmarks.reports import comparisons, statistical

EXPERIMENTS = [
    comparisons.runs,
    comparisons.two_stage,
    comparisons.integrals,
    comparisons.dimension,
    comparisons.nested,
    statistical.rates,
    statistical.distance,
    statistical.calibration,
]

if __name__ == "__main__":
    command_line(EXPERIMENTS)
