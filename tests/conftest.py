import gc
import os

# Set before NumPy and Matplotlib load: the tests already run one to a core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"

import numpy as np
import pytest
from hypothesis import settings

# Each full collection walks every module that any test has imported.
gc.set_threshold(50_000, 20, 100)

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Studies that tests interrupt must not end up in the user's cache folder."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def rng():
    """A generator for one test, so that its draws do not depend on which tests ran before."""
    return np.random.default_rng(1)


@pytest.fixture
def pyplot():
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")
