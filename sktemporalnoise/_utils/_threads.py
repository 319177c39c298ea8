"""Run short tasks that release the GIL on several threads. joblib's dispatch would outlast them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from joblib import cpu_count

# The executor of the threads that assist the calling one, and their number.
_WORKERS: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("workers", default=None)


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Make `map_tasks` use `n_jobs` threads, with scikit-learn's meaning of None and -1."""
    n_threads = 1 if n_jobs is None else n_jobs if n_jobs > 0 else cpu_count() + 1 + n_jobs
    with ThreadPoolExecutor(max(n_threads, 1)) as executor, _WORKERS.set((executor, n_threads - 1)):
        yield


def map_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """Return the result of each task, in order. Outside `use_threads`, they run one by one."""
    pending, results = iter(enumerate(tasks)), {}

    def run_pending() -> None:
        for index, task in pending:
            results[index] = function(task)

    futures = []
    if workers := _WORKERS.get():
        futures = [workers[0].submit(run_pending) for _ in range(min(workers[1], len(tasks) - 1))]
    run_pending()
    for future in futures:
        future.result()
    return [results[index] for index in range(len(tasks))]
