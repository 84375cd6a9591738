"""How many threads BLAS may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# Below this order, waking threads costs more than they save.
_THREADED_ORDER = 700


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def threads_for(order: int) -> Iterator[None]:
    """Keep BLAS on one thread while it works on small matrices."""
    if order >= _THREADED_ORDER:
        yield
        return
    with _pools().limit(limits=1):
        yield
