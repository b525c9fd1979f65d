"""Refuse work that would not fit in memory, before the system kills the process for it."""

import os
from collections.abc import Iterator
from pathlib import Path

# Less than this is not worth the time that asking takes.
_SMALL = 1 << 26
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _limit_files() -> Iterator[Path]:
    """Those of this process's control groups, and of each group above them, whose limit binds it too."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        # A container may see its own group as the top one, and then lacks the folders below.
        for folder in group, *group.parents:
            if not controllers:  # the second version
                yield _ALL_GROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _ALL_GROUPS / "memory" / folder / "memory.limit_in_bytes"


def available_memory() -> int:
    """The bytes that the machine, its control groups and `ulimit -v` still leave to this process."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    limits = [
        text
        for path in _limit_files()
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit()
    ]
    rooms = [psutil.virtual_memory().available, *(int(limit) - used.rss for limit in limits)]
    if psutil.LINUX and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        rooms.append(limit - used.vms)
    return max(min(rooms), 0)


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Raise MemoryError unless `what` can have `n_bytes`."""
    if n_bytes > _SMALL and n_bytes > (available := available_memory()):
        raise MemoryError(
            f"{what} would take about {_size(n_bytes)} of memory, but {_size(available)} is available. "
            f"{advice}"
        )


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
