"""Listens on a socket, and runs an application behind it in a thread."""

import asyncio
import contextlib
import resource
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any, ClassVar

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from builder.errors import MachineError

REQUEST_SECONDS = 10  # for a client to send a whole request head
MAX_UNFINISHED = 512  # such connections at a time; the oldest gives way to a new one
BACKLOG = 512
OPEN_FILES = 8192  # the usual 1,024 would leave builds none while clients wait


class ImpatientProtocol(H11Protocol):
    """Drops connections that never finish a request, which uvicorn would keep for ever."""

    _deadlines: ClassVar[dict["ImpatientProtocol", asyncio.TimerHandle]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle and not self.cycle.response_complete:
            self._cancel_deadline()

    def on_response_complete(self) -> None:
        self._await_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_deadline()
        super().connection_lost(exc)

    def _await_request(self) -> None:
        self._cancel_deadline()
        self._deadlines[self] = self.loop.call_later(REQUEST_SECONDS, self._give_up)
        if len(self._deadlines) > MAX_UNFINISHED:
            next(iter(self._deadlines))._give_up()

    def _give_up(self) -> None:
        self._cancel_deadline()
        self.transport.close()

    def _cancel_deadline(self) -> None:
        if timer := self._deadlines.pop(self, None):
            timer.cancel()


@contextlib.contextmanager
def serving(app: Any, host: str, port: int) -> Iterator[str]:
    """Serve from a thread, and yield the address."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, OPEN_FILES)), most))
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise MachineError(
            f"Cannot listen on {host} port {port}: {error.strerror}.",
            "Choose another --port or --host.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options = uvicorn.Config(
        app,
        http=ImpatientProtocol,
        backlog=BACKLOG,
        log_level="error",
        lifespan="off",
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(options)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield address
    finally:
        server.should_exit = True
        thread.join(10)
        listener.close()
