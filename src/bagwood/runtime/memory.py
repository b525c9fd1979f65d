"""Refuse work that would not fit in memory, before the system kills the process for it."""

import os
from collections.abc import Iterator
from pathlib import Path

# Less than this is not worth the time that asking takes.
_UNCHECKED_BYTES = 1 << 26
_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")


def _limit_files() -> Iterator[Path]:
    """The files that may hold a memory limit, for this process's control groups and all above them."""
    if not _OWN_GROUPS.exists():
        return
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        # A container may see its own group as the top one, and then lacks the folders below.
        for folder in group, *group.parents:
            if not controllers:  # cgroup v2
                yield _ALL_GROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _ALL_GROUPS / "memory" / folder / "memory.limit_in_bytes"


def _group_limits() -> list[int]:
    """In bytes. A group with no limit has no file, or one that says 'max'."""
    texts = [path.read_text().strip() for path in _limit_files() if os.access(path, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]


def available_memory() -> int:
    """The bytes that the machine, its control groups and `ulimit -v` still leave to this process."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    available = psutil.virtual_memory().available
    for limit in _group_limits():
        available = min(available, limit - used.rss)
    if psutil.LINUX:
        address_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_limit != psutil.RLIM_INFINITY:
            available = min(available, address_limit - used.vms)
    return max(available, 0)


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Raise MemoryError unless `what` can have `n_bytes`."""
    if n_bytes <= _UNCHECKED_BYTES:
        return
    available = available_memory()
    if n_bytes > available:
        raise MemoryError(
            f"{what} would take about {_format_size(n_bytes)} of memory, but {_format_size(available)} is "
            "available. " + advice
        )


def _format_size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
