"""Cut a table's rows into blocks, and share them among threads."""

from collections.abc import Callable

from bagwood.runtime.threads import count_threads, run_tasks, spans


def run_in_blocks(
    run: Callable[[int, int], None],
    n_rows: int,
    n_jobs: int | None,
    *,
    multiple: int,
    most_rows: int,
    work_for_a_row: float,
) -> None:
    """Call `run(start, stop)` on even blocks of about `most_rows` or fewer, as many for each thread.

    Each block starts at a multiple of `multiple`.
    """
    if n_rows <= multiple:
        run(0, n_rows)
        return
    work = n_rows * work_for_a_row
    n_threads = count_threads(n_jobs, work)
    n_blocks = n_threads * -(-n_rows // (max(most_rows, multiple) * n_threads))
    n_multiples = -(-n_rows // multiple)

    def run_block(span: tuple[int, int]) -> None:
        run(multiple * span[0], min(multiple * span[1], n_rows))

    run_tasks(run_block, spans(n_multiples, -(-n_multiples // n_blocks)), n_threads, work)
