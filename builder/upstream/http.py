"""HTTP with retries, limits, and credentials that stay out of every message."""

import contextlib
import email.utils
import functools
import netrc
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import httpx
import tenacity

from builder import __version__
from builder.config import Settings
from builder.errors import Interrupted, NotFound, UpstreamError, UsageError
from builder.text import redact, size

T = TypeVar("T")
MAX_RETRY_AFTER = 120
SLOWEST_RATE = 10_000  # bytes a second; a dripping reply never trips a read time-out
_BACK_OFF = tenacity.wait_exponential(0.25, max=30) + tenacity.wait_random(0, 0.25)
_REMEDY = "Check the address, the network and any proxy, then try again."


class Transient(UpstreamError):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message, _REMEDY)
        self.retry_after = retry_after


class Http:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stopping = threading.Event()
        self.headers_for: dict[str, dict[str, str]] = {}  # by the start of an address
        self._logins: dict[tuple[str, str], tuple[str, str]] = {}

    @functools.cached_property
    def client(self) -> httpx.Client:
        bundle = self.settings.ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE")
        context = ssl.create_default_context()
        try:
            if bundle and str(bundle) != os.environ.get("SSL_CERT_FILE"):
                context.load_verify_locations(bundle)
        except OSError as error:
            raise UsageError(
                f"Cannot load the CA bundle {bundle}: {error}.", "Point ca_bundle at a PEM file."
            ) from None
        return httpx.Client(
            verify=context,
            proxy=self.settings.proxy,
            timeout=self.settings.upstream_timeout,
            follow_redirects=True,
            headers={"User-Agent": f"builder/{__version__} (armv7l wheel builder)"},
        )

    def public(self, url: str) -> str:
        """The address without its login, which is kept for requests to that server alone."""
        parts = urlsplit(url)
        login, _, server = parts.netloc.rpartition("@")
        if login:
            user, _, password = login.partition(":")
            self._logins[parts.scheme, server.lower()] = unquote(user), unquote(password)
        return parts._replace(netloc=server).geturl()

    def _login(self, url: str) -> tuple[str, str] | None:
        parts = urlsplit(url)
        if login := self._logins.get((parts.scheme, parts.netloc.lower())):
            return login
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(os.environ.get("NETRC")).hosts.get(parts.hostname or ""):
                return entry[0], entry[2]
        return None

    def request(
        self,
        url: str,
        read: Callable[[httpx.Response], T],
        headers: Mapping[str, str] | None = None,
    ) -> T:
        """GET `url`. `read` is retried with the request, so a cut-off body is fetched again."""

        def pause(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            asked = error.retry_after if isinstance(error, Transient) else 0
            return max(asked, _BACK_OFF(state))

        def sleep(seconds: float) -> None:
            if self.stopping.wait(seconds):
                raise Interrupted

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, Transient) and error.retry_after <= MAX_RETRY_AFTER
            ),
            stop=tenacity.stop_after_attempt(self.settings.upstream_attempts),
            wait=pause,
            sleep=sleep,
            reraise=True,
        )
        return retrying(lambda: self._once(url, read, headers))

    def _once(
        self, url: str, read: Callable[[httpx.Response], T], headers: Mapping[str, str] | None
    ) -> T:
        shown = redact(url)
        try:
            url = self.public(url)
            for start, extra in self.headers_for.items():
                if url.startswith(start):
                    headers = {**(headers or {}), **extra}
            with self.client.stream("GET", url, headers=headers, auth=self._login(url)) as reply:
                status = reply.status_code
                answer = f"{shown} answered {status} {reply.reason_phrase}."
                if status in (404, 410):
                    raise NotFound(answer, "Check the name and the address.")
                if status in (408, 429) or status >= 500:
                    raise Transient(answer, _retry_after(reply.headers.get("Retry-After", "")))
                if status in (401, 403):
                    raise UpstreamError(answer, "Check the login in the address or in ~/.netrc.")
                if status >= 400:
                    raise UpstreamError(answer, _REMEDY)
                return read(reply)
        except httpx.TimeoutException:
            seconds = self.settings.upstream_timeout
            raise Transient(f"{shown} timed out: no answer in {seconds:g} s.") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError) as error:
            raise UpstreamError(f"Cannot use {shown}: {redact(str(error))}", _REMEDY) from None
        except httpx.HTTPError as error:
            message = f"Cannot fetch {shown}: {redact(str(error)).rstrip('.')}."
            if "CERTIFICATE_VERIFY_FAILED" in message:
                raise UpstreamError(message, "Set ca_bundle to your CA's PEM file.") from None
            raise Transient(message) from None

    def chunks(self, reply: httpx.Response, limit: int) -> Iterator[bytes]:
        started, received = time.monotonic(), 0
        for chunk in reply.iter_bytes():
            received += len(chunk)
            if self.stopping.is_set():
                raise Interrupted
            if received > limit:
                raise UpstreamError(
                    f"{redact(str(reply.url))} is over the limit of {size(limit)}.", _REMEDY
                )
            waited = time.monotonic() - started
            if waited > self.settings.upstream_timeout + received / SLOWEST_RATE:
                raise Transient(f"{redact(str(reply.url))} timed out: it is sending too slowly.")
            yield chunk

    def get(self, url: str, limit: int) -> bytes:
        return self.request(url, lambda reply: b"".join(self.chunks(reply, limit)))


def _retry_after(value: str) -> float:
    if value.strip().isdecimal():
        return float(value)
    try:
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0
