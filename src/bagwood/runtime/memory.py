"""Refuse work that would not fit in memory, before the system kills the process for it."""

from pathlib import Path

# Less than this is not worth the time that asking takes.
_SMALL = 1 << 26
# A container's limit, under control groups of the second and the first version.
_CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """The bytes that the machine, the container and `ulimit -v` still leave to this process."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    limits = [
        text for path in _CONTAINER_LIMITS if path.exists() and (text := path.read_text().strip()).isdigit()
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
