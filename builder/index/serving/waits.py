"""Looks for each promised wheel once, however many clients wait for it."""

import asyncio
import functools
from collections.abc import Callable
from typing import TypeVar

import anyio

from builder.index.on_demand import OnDemand, Order
from builder.model import Release
from builder.store import Build, Wheel

POLL_SECONDS = 0.5
BACKEND_PATIENCE = 120  # seconds to wait for a turn at a backend, before building instead
Answer = Wheel | Build | bytes  # a wheel, a failure, or metadata
T = TypeVar("T")


class Stopping(Exception):
    """The daemon is on its way out."""


class Waits:
    def __init__(self, demand: OnDemand) -> None:
        self._demand, self.waiting = demand, 0
        self._searches: dict[tuple[Release, bool, bool], asyncio.Task[Answer]] = {}
        # Each kind of work has threads of its own, so that a slow one holds up no other.
        self._for_queue, self._for_upstream = anyio.CapacityLimiter(2), anyio.CapacityLimiter(16)
        self._for_backends = anyio.CapacityLimiter(demand.settings.jobs)
        self._backend_turns = asyncio.Semaphore(demand.settings.jobs)

    def answer(self, release: Release, public: bool, is_metadata: bool) -> "asyncio.Task[Answer]":
        key = release, public, is_metadata
        if key not in self._searches:
            search = self._metadata if is_metadata else self._wheel
            self._searches[key] = asyncio.create_task(search(release, public))
            self._searches[key].add_done_callback(lambda _: self._end(key))
        return self._searches[key]

    def _end(self, key: tuple[Release, bool, bool]) -> None:
        task = self._searches.pop(key)
        if not task.cancelled():
            task.exception()  # its clients may all have gone, and asyncio would complain

    async def start(self, release: Release, *, public: bool) -> None:
        await self._advance(await self._order(release, public))

    async def _order(self, release: Release, public: bool) -> Order:
        look_up = functools.partial(self._demand.order, release, public=public)
        return await _in_thread(look_up, self._for_upstream)

    async def _advance(self, order: Order) -> Wheel | Build | None:
        return await _in_thread(lambda: self._demand.advance(order), self._for_queue)

    async def _wheel(self, release: Release, public: bool) -> Answer:
        order = await self._order(release, public)
        while not self._demand.stopping.is_set():
            if answer := await self._advance(order):
                return answer
            await asyncio.sleep(POLL_SECONDS)
        raise Stopping

    async def _metadata(self, release: Release, public: bool) -> Answer:
        order = await self._order(release, public)
        data = await _in_thread(lambda: self._demand.stated_metadata(order), self._for_upstream)
        return data or await self._from_backend(order) or await self.answer(release, public, False)

    async def _from_backend(self, order: Order) -> bytes | None:
        try:
            await asyncio.wait_for(self._backend_turns.acquire(), BACKEND_PATIENCE)
        except TimeoutError:
            return None
        try:
            return await _in_thread(
                lambda: self._demand.backends_metadata(order), self._for_backends
            )
        finally:
            self._backend_turns.release()


async def _in_thread(work: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter)
