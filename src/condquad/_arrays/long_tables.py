"""Tables with a row for each draw and strategy, as hesim and heemod keep them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Indices
from .layout import name_key
from .numerals import plain

_STRATEGY = re.compile(
    r"(strateg(y|ies)|option|arm|treatment|trt|intervention|comparator|alternative|decision|policy"
    r"|scenario)(\.?(id|names?|no))?"
)
_DRAW = re.compile(
    r"(psa\.?)?(sample|sim|simulation|iter|iteration|draw|run|rep|replicate|replication|index|id)"
    r"(\.?(id|no))?"
)
_QUANTITIES = {
    "costs": r"costs?",
    "effects": r"effects?|effectiveness|qalys?|utility|benefits?",
    "net benefits": r"n[mh]?b|net\.benefits?",
}
_MOST_STRATEGIES = 1000


@dataclass(frozen=True)
class LongTable:
    columns: Mapping[str, Sequence[Any]]
    argument: str
    keys: list[str]  # the columns that say which draw, strategy and category a row is
    draws: list[str]
    strategies: list[str]
    rows: Indices  # (draws, strategies)

    @classmethod
    def find(cls, columns: Mapping[str, Sequence[Any]], argument: str) -> "LongTable | None":
        """The table in long form, or None if it has a row for each draw."""
        if not (strategy := _strategy_column(columns)):
            _check_one_row_a_draw(columns, argument)
            return None
        keys = [strategy]
        used = np.arange(len(columns[strategy]))
        if category := next((name for name in columns if name_key(name) == "category"), None):
            totals = np.flatnonzero([str(cell).lower() == "total" for cell in columns[category]])
            keys = [*keys, category]
            used = totals if len(totals) else used
        strategies, which = _levels(
            [columns[strategy][row] for row in used.tolist()], by_value=False
        )
        if draw := _draw_column(columns, strategy):
            draws, turn = _levels([columns[draw][row] for row in used.tolist()], by_value=True)
            keys.append(draw)
        else:  # each strategy's rows are in the order of the draws
            turn = np.zeros(len(used), np.intp)
            for level, count in enumerate(np.bincount(which)):
                turn[which == level] = np.arange(count)
            draws = [str(number + 1) for number in range(turn.max() + 1)]
        counts = np.zeros((len(draws), len(strategies)), int)
        np.add.at(counts, (turn, which), 1)
        if (counts != 1).any():
            i, j = np.argwhere(counts != 1)[0]
            raise ValueError(
                f"{argument} has {counts[i, j]} rows for draw {draws[i]} and {strategy} "
                f"{strategies[j]}, of {strategies[:12]}. Give one for each draw and strategy: "
                "keep one group, discount rate and category, or add up their rows."
            )
        rows = np.empty_like(counts)
        rows[turn, which] = used
        return cls(columns, argument, keys, draws, strategies, rows)

    def column_of(self, quantity: str) -> str:
        """The one that holds the costs, the effects or the net benefits."""
        names = [name for name in self.columns if name not in self.keys]
        pattern = _QUANTITIES[quantity]
        exact = [name for name in names if re.fullmatch(pattern, name_key(name))]
        partly = [name for name in names if re.search(rf"\b({pattern})\b", name_key(name))]
        others = "|".join(words for key, words in _QUANTITIES.items() if key != quantity)
        varying = [name for name in names if len(set(self.columns[name])) > 1]
        lone = (
            varying if varying[1:] or not re.fullmatch(others, name_key("".join(varying))) else []
        )
        for matches in ([name for name in exact if name.startswith(".")], exact, partly, lone):
            if len(matches) == 1:
                return matches[0]
        raise ValueError(
            f"{self.argument} has a row for each draw and strategy, but it is unclear which of "
            f"{names[:40]} holds the {quantity}. Keep only that one, or call it {quantity!r}."
        )

    def shared_columns(self) -> list[str]:
        """The inputs: columns that are the same for all the strategies of a draw."""
        tables = {name: np.asarray(cells)[self.rows] for name, cells in self.columns.items()}
        return [n for n, t in tables.items() if n not in self.keys and (t == t[:, :1]).all()]


def _check_one_row_a_draw(columns: Mapping[str, Sequence[Any]], argument: str) -> None:
    if "chain" in map(name_key, columns):
        return
    for name, cells in columns.items():
        counts = Counter(cells) if _DRAW.fullmatch(name_key(name)) else Counter()
        if len(counts) > 1 and len(set(counts.values())) == 1 and len(counts) < len(cells):
            raise ValueError(
                f"{argument} has {len(cells) // len(counts)} rows for each {name!r}, and no column "
                "that says which strategy a row is for. Add one called strategy."
            )


def _label(cell: Any) -> str:
    text = str(cell)
    return text.removesuffix(".0") if plain(text, ".") else text


def _levels(cells: Sequence[Any], by_value: bool) -> tuple[list[str], Indices]:
    """Numbers in order, and text as it first comes or, `by_value`, sorted. And each cell's own."""
    labels = {cell: _label(cell) for cell in dict.fromkeys(cells)}
    spellings: dict[str, str] = {}  # the first of those that differ only in case
    for cell, label in labels.items():
        labels[cell] = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
    levels = list(spellings.values())
    if by_value or all(map(str.isdigit, levels)):
        levels.sort(key=lambda level: (len(level), level))
    positions = {level: j for j, level in enumerate(levels)}
    return levels, np.array([positions[labels[cell]] for cell in cells], np.intp)


def _draw_column(columns: Mapping[str, Sequence[Any]], strategy: str) -> str | None:
    """The column that numbers the draws, whose labels recur.

    Under an unknown heading they must be the numbers from 0 or 1.
    """
    count = len(columns[strategy])
    arms = len(set(columns[strategy]))
    numbered = []
    for name, cells in columns.items():
        if name == strategy or not 1 < len(distinct := set(cells)) < count:
            continue
        if _DRAW.fullmatch(name_key(name)):
            return name
        labels = set(map(_label, distinct)) if arms * len(distinct) == count else set()
        if any(labels == set(map(str, range(i, len(distinct) + i))) for i in (0, 1)):
            numbered.append(name)
    return next(iter(numbered), None)


def _strategy_column(columns: Mapping[str, Sequence[Any]]) -> str | None:
    """A few labels that recur. An option may be called "treatment", so a heading is not enough."""
    candidates = []
    for name, cells in columns.items():
        distinct = set(cells)
        key = name_key(name)
        if not 1 < len(distinct) <= min(len(cells) // 2, _MOST_STRATEGIES) or key == "chain":
            continue
        labels = list(map(_label, distinct))
        is_text = not any(plain(label, ".") or plain(label, ",") for label in labels) and not {
            label.lower() for label in labels
        } <= {"true", "false"}
        if not (is_text or all(map(str.isdigit, labels))) or _DRAW.fullmatch(key):
            continue
        titled = bool(_STRATEGY.fullmatch(key))
        draw = _draw_column(columns, name)
        crossed = draw and len(set(zip(cells, columns[draw], strict=True))) == len(cells)
        crossed = crossed and len(distinct) * len(set(columns[str(draw)])) == len(cells)
        if titled and (is_text or draw or re.search(r"strateg|id$", key)):
            candidates.append((0, not is_text, name))
        elif crossed and (is_text or len(columns) == 3):
            candidates.append((1, not is_text, name))
    return min(candidates, key=lambda each: each[:2])[2] if candidates else None
