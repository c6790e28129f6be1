"""Runs one function over many items at once."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

R = TypeVar("R")


def in_parallel(function: Callable[[T], R], items: Iterable[T], workers: int = 6) -> list[R]:
    """Map in threads, keeping the order. The first error cancels what has not started."""
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)
