"""Process windows in parallel threads, which scales better than intra-op parallelism."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

MAX_THREADS = 4  # each thread holds one window in memory


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each of `items`, in order.

    `items` is consumed on the calling thread, up to one item per thread ahead of the results.
    """
    core_count = torch.get_num_threads()
    thread_count = min(core_count, MAX_THREADS) if device.type == "cpu" else 1
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(
        thread_count, initializer=torch.set_num_threads, initargs=(core_count // thread_count,)
    )
    try:
        torch.set_num_threads(1)
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)
