"""Simulators that other processes can import, and a study to be killed part-way."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np


def dies_once(marker, x, theta):
    if np.max(x) > 1 and not Path(marker).exists():
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return np.cos(x + 2 * theta)


def kills_its_worker(x):
    if np.max(x) > 15 / 16:
        os._exit(1)
    return x + float(os.environ.get("SHIFT", 0))


def shift(amount):
    os.environ["SHIFT"] = amount


def dies_then_hangs(folder, x):
    if not (folder / "died").exists():
        (folder / "died").touch()
        os._exit(1)
    (folder / f"{os.getpid()}.busy").touch()
    time.sleep(60)


GENERATOR = np.random.default_rng(0)


def luck(x):
    return [np.random.random(), random.random(), GENERATOR.random()]  # noqa: NPY002


def blas_threads(x):
    from threadpoolctl import threadpool_info

    return x + 100 * max(pool["num_threads"] for pool in threadpool_info())


def logged_study(folder, vectorized):
    from scipy import stats

    import condquad as cq

    def f(x, theta):
        with (Path(folder) / "log").open("a") as log:
            log.write("".join(f"{value!r}\n" for value in np.atleast_1d(x).tolist()))
        time.sleep(0.01 * np.size(x))
        return np.cos(x + 2 * theta)

    store = Path(folder) / "study.db"
    return cq.parametric(
        f, stats.norm(), stats.uniform(), budget=48, vectorized=vectorized, store=store, rng=0
    )


def reads_gain(x, theta):
    return x * theta * np.loadtxt("data/gain_47.txt")


if __name__ == "__main__":
    print(repr(logged_study(sys.argv[1], sys.argv[2] == "True")(0.5).mean))
