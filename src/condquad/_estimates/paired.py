"""Two estimates of one shape, shown as one table."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from .estimate import Estimate
from .labels import SUMMARIES, Labels
from .printing import as_html, as_table

if TYPE_CHECKING:
    import pandas as pd


class Paired(ABC):
    @abstractmethod
    def _pair(self) -> list[tuple[Estimate, Labels]]:
        """Each estimate, with the columns that tell its rows from the other's."""

    def _columns(self, level: float) -> Labels:
        """The pair lies along a new last axis."""
        tables = [estimate._columns(level) | more for estimate, more in self._pair()]
        shape = tables[0]["mean"].shape
        labels = [name for name in tables[0] if name not in SUMMARIES]
        return {
            name: np.stack([np.broadcast_to(table[name], shape) for table in tables], axis=-1)
            for name in (*labels, *SUMMARIES)
        }

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """Two rows for each input: their labels, then mean, std, low and high."""
        import pandas as pd

        columns = {name: column.ravel() for name, column in self._columns(level).items()}
        return pd.DataFrame(columns).infer_objects()

    def __repr__(self) -> str:
        return as_table(self._columns(0.95))

    def _repr_html_(self) -> str:
        return as_html(self._columns(0.95), self._pair()[0][0]._concerns)
