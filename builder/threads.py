"""Runs work in other threads."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@contextlib.contextmanager
def thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Open a pool. Leaving it cancels what has not started, and waits except after Ctrl-C."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def in_parallel(function: Callable[[T], R], items: Iterable[T], workers: int = 6) -> list[R]:
    """Map in threads, keeping the order. The first error cancels what has not started."""
    with thread_pool(workers) as pool:
        return list(pool.map(function, items))
