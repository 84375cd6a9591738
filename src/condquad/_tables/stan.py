"""Removes the rows of CmdStan's output that are not draws from the posterior."""

import re
from math import ceil

_SETTING = re.compile(r"#\s+(method|save_warmup|num_warmup|thin) = (\w+)")
_VARIATIONAL_MEAN = re.compile(r"(?:0\.?0*,){3}")  # it has zeros for its three log densities


def only_draws(lines: list[str]) -> list[str]:
    """Blanks the warm-up of each chain, and the mean that variational output starts with."""
    if not any(line.startswith("lp__,") for line in lines[:200]):
        return lines
    kept = list(lines)
    settings: dict[str, str] = {}
    header = ""
    chain: list[int] = []  # the lines of the chain in hand, as files may have been joined
    for index, line in enumerate(lines):
        if setting := _SETTING.match(line):
            settings[setting[1]] = setting[2]
            chain = []
        elif line.startswith("lp__,"):
            header = line
            chain = []
        elif line.startswith("# Adaptation terminated"):
            for warm_up in chain:
                kept[warm_up] = ""
            settings = {}
        elif line.strip() and not line.startswith("#"):
            is_mean = header.startswith("lp__,log_p__,log_g__") and _VARIATIONAL_MEAN.match(line)
            if is_mean or len(chain) < _rows_before_draws(settings):
                kept[index] = ""
            chain.append(index)
    return kept


def _rows_before_draws(settings: dict[str, str]) -> int:
    if settings.get("save_warmup") in ("1", "true"):
        return ceil(int(settings.get("num_warmup", 0)) / int(settings.get("thin", 1)))
    return int(settings.get("method") == "variational")
