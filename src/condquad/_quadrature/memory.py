"""Whether a fit will fit in memory, asked before any run is spent on it."""

from pathlib import Path, PurePosixPath

from .._emulators.gp import MAX_DENSE
from .two_stage.stage_one import MAX_BATCH

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# Square matrices alive at the peak of one output's fit, and kept for each further output.
_AT_PEAK = 16
_KEPT = 8
_COPIES_OF_RUNS = 12


def _room() -> int:
    """Bytes that this process may still take. Other programs can yield, so they do not count."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().total - used.rss]
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        rooms.append(cap - used.vms)
    rooms += [limit - used.rss for limit in _cgroup_limits()]
    return int(min(rooms))


def _cgroup_limits() -> list[int]:
    """The memory limits of this process's cgroups and all above: SLURM limits the whole job."""
    files = [_CGROUP_ROOT / "memory.max"]  # a container's own, even where /proc is hidden
    for line in _text(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)  # version 2 lists no controllers
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = PurePosixPath(path.lstrip("/"))
            files += [_CGROUP_ROOT / controllers / each / name for each in (group, *group.parents)]
    return [int(text) for text in map(_text, files) if text.isdigit()]


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:  # not Linux, or a group with no limit of its own
        return ""


def _needed(runs: int, columns: int, models: int, two_stage: bool) -> int:
    order = min(runs // 8, MAX_BATCH) if two_stage else min(runs, MAX_DENSE)
    matrices = _AT_PEAK if two_stage else _AT_PEAK + _KEPT * (models - 1)
    return 8 * (matrices * order**2 + _COPIES_OF_RUNS * runs * columns)


def check_memory(runs: int, columns: int, models: int, two_stage: bool, has_theta: bool) -> None:
    """`columns` counts inputs and outputs, and `models` the outputs that are fitted apart."""
    needed = _needed(runs, columns, models, two_stage)
    if needed < 2**25 or needed <= (room := _room()):
        return
    most = runs
    while most and _needed(most, columns, models, two_stage) > room:
        most = most * 9 // 10
    grouped = has_theta and _needed(runs, columns, models, True) <= room
    remedy = 'method="two-stage", ' if grouped else ""
    raise MemoryError(
        f"A fit of {runs:,} runs needs about {needed / 2**20:,.0f} MB, and this process has "
        f"room for {max(room, 0) / 2**20:,.0f} MB. Use {remedy}a budget of up to {most:,} runs, "
        "or more memory."
    )
