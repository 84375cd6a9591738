"""Regenerate the figures and tables of docs/experiments.md and the pictures of docs/method.md."""

import sys
import time

from benchmarks.reports import comparisons, pictures, statistical

EXPERIMENTS = [
    comparisons.runs,
    comparisons.integrals,
    comparisons.dimension,
    comparisons.nested,
    statistical.calibration,
    statistical.rates,
    statistical.distance,
    pictures.stages,
]

if __name__ == "__main__":
    chosen = [each for each in EXPERIMENTS if each.__name__ in sys.argv[1:]] or EXPERIMENTS
    start = time.perf_counter()
    for number, experiment in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {experiment.__name__}", flush=True)
        experiment()
        print(f"{(time.perf_counter() - start) / 60:.1f} minutes so far", flush=True)
