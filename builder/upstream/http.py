"""HTTP with retries, limits, and credentials that stay out of every message."""

import contextlib
import email.utils
import functools
import netrc
import os
import posixpath
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import httpx
import tenacity

from builder import __version__
from builder.config import Settings
from builder.errors import Interrupted, NotFound, UpstreamError, UsageError
from builder.text import redact, size
from builder.upstream.cache import Cache

T = TypeVar("T")
Login = tuple[str, str]
MAX_DOWNLOAD = 4 << 30
MAX_RETRY_AFTER = 120
OPTIONAL_TIMEOUT = 3  # seconds
SLOWEST_RATE = 10_000  # bytes a second; a dripping reply never trips a read time-out
_BACK_OFF = tenacity.wait_exponential(0.25, max=30) + tenacity.wait_random(0, 0.25)
_REMEDY = "Check the address, the network and any proxy, then try again."


class Transient(UpstreamError):
    """A failure that another try may fix."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message, _REMEDY)
        self.retry_after = retry_after


class LeftOrigin(UpstreamError):
    """A request that had to stay on one server was redirected to another."""

    def __init__(self, url: str, destination: httpx.URL) -> None:
        super().__init__(
            f"{redact(url)} redirects to {redact(str(destination))}.",
            "Check the address, and the login in it or in ~/.netrc.",
        )
        self.destination = destination


class Http:
    def __init__(
        self,
        settings: Settings,
        cache: Cache,
        stopping: threading.Event,
        *,
        anonymous: bool = False,
    ) -> None:
        """Once `stopping` is set, every request ends as Interrupted. `anonymous` never logs in."""
        self._anonymous = anonymous
        self._settings, self._cache, self._stopping = settings, cache, stopping
        self._logins: dict[tuple[str, str], dict[str, Login]] = {}  # by server, and then by path

    @functools.cached_property
    def _client(self) -> httpx.Client:
        bundle = self._settings.ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE")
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
            proxy=self._settings.proxy,
            timeout=self._settings.upstream_timeout,
            follow_redirects=True,
            headers={"User-Agent": f"builder/{__version__} (ARM wheel builder)"},
        )

    def public(self, url: str) -> str:
        """Strip the login from an address, and keep it for requests to that server alone."""
        parts = urlsplit(url)
        login, _, server = parts.netloc.rpartition("@")
        if not login:
            return url
        user, _, password = login.partition(":")
        place = parts.scheme, server.lower()
        # A new table, since another thread may be reading the old one.
        known = self._logins.get(place, {}) | {parts.path: (unquote(user), unquote(password))}
        self._logins[place] = known
        return parts._replace(netloc=server).geturl()

    def _login(self, url: str) -> Login | None:
        if self._anonymous:
            return None
        parts = urlsplit(url)
        if known := self._logins.get((parts.scheme, parts.netloc.lower())):
            # One server can have several indexes, each with a login of its own.
            path = parts.path or "/"
            return known[max(known, key=lambda own: len(posixpath.commonpath([own or "/", path])))]
        return netrc_login(url)

    def request(
        self,
        url: str,
        read: Callable[[httpx.Response], T],
        headers: Mapping[str, str] | None = None,
        *,
        same_origin: bool = False,
        optional: bool = False,
    ) -> T:
        """GET `url`. `read` is retried with the request, so a cut-off body is fetched again.

        With `same_origin`, a redirect to another server raises LeftOrigin and is not followed.
        An `optional` request, which the caller can do without, gets one short try.
        """
        timeout = self._settings.upstream_timeout
        if optional:
            return self._once(url, read, headers, same_origin, min(timeout, OPTIONAL_TIMEOUT))

        def pause(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            asked = error.retry_after if isinstance(error, Transient) else 0
            return max(asked, _BACK_OFF(state))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, Transient) and error.retry_after <= MAX_RETRY_AFTER
            ),
            stop=tenacity.stop_after_attempt(self._settings.upstream_attempts),
            wait=pause,
            sleep=self.sleep,
            reraise=True,
        )
        return retrying(lambda: self._once(url, read, headers, same_origin, timeout))

    def _once(
        self,
        url: str,
        read: Callable[[httpx.Response], T],
        headers: Mapping[str, str] | None,
        same_origin: bool,
        timeout: float,
    ) -> T:
        shown = redact(url)
        try:
            url = self.public(url)
            with contextlib.closing(self._open(url, headers, same_origin, timeout)) as reply:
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
            raise Transient(f"{shown} timed out: no answer in {timeout:g} s.") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError) as error:
            raise UpstreamError(f"Cannot use {shown}: {redact(str(error))}", _REMEDY) from None
        except httpx.HTTPError as error:
            message = f"Cannot fetch {shown}: {redact(str(error)).rstrip('.')}."
            if "CERTIFICATE_VERIFY_FAILED" in message:
                raise UpstreamError(message, "Set ca_bundle to your CA's PEM file.") from None
            raise Transient(message) from None

    def _open(
        self, url: str, headers: Mapping[str, str] | None, same_origin: bool, timeout: float
    ) -> httpx.Response:
        request = self._client.build_request("GET", url, headers=headers, timeout=timeout)
        for _ in range(self._client.max_redirects):
            reply = self._client.send(
                request, stream=True, auth=self._login(url), follow_redirects=not same_origin
            )
            if reply.next_request is None:
                return reply
            reply.close()
            if not _same_server(request.url, reply.next_request.url):
                raise LeftOrigin(url, reply.next_request.url)
            request = reply.next_request
        raise UpstreamError(f"{redact(url)} redirects in a circle.", _REMEDY)

    def chunks(self, reply: httpx.Response, limit: int, *, raw: bool = False) -> Iterator[bytes]:
        """Stream a body, within a limit of size and a lowest speed. `raw` decodes nothing."""
        started, received = time.monotonic(), 0
        for chunk in reply.iter_raw() if raw else reply.iter_bytes():
            received += len(chunk)
            if self._stopping.is_set():
                raise Interrupted
            if received > limit:
                raise UpstreamError(
                    f"{redact(str(reply.url))} is over the limit of {size(limit)}.", _REMEDY
                )
            waited = time.monotonic() - started
            if waited > self._settings.upstream_timeout + received / SLOWEST_RATE:
                raise Transient(f"{redact(str(reply.url))} timed out: it is sending too slowly.")
            yield chunk

    def send(
        self,
        method: str,
        url: str,
        content: str | Iterable[bytes] | None,
        headers: Mapping[str, str],
        timeout: float,
    ) -> httpx.Response:
        """Make one request of any kind. The caller handles its status and httpx's errors."""
        limit = httpx.Timeout(timeout, connect=10)
        return self._client.request(method, url, content=content, headers=headers, timeout=limit)

    def sleep(self, seconds: float) -> None:
        """Wait before another try, unless the process is stopping."""
        if self._stopping.wait(seconds):
            raise Interrupted

    def download(
        self,
        url: str,
        hashes: dict[str, str],
        headers: Mapping[str, str] | None = None,
        *,
        same_origin: bool = False,
    ) -> Path:
        """Fetch a file into the cache, unless it is there already."""
        if "sha256" in hashes and (path := self._cache.find(hashes["sha256"])):
            return path

        def read(reply: httpx.Response) -> Path:
            return self._cache.put(self.chunks(reply, MAX_DOWNLOAD, raw=True), hashes, redact(url))

        # Some servers label a .tar.gz as gzip-encoded. Its hash is that of the bytes as sent.
        headers = {"Accept-Encoding": "identity", **(headers or {})}
        return self.request(url, read, headers, same_origin=same_origin)

    def get(self, url: str, limit: int, *, optional: bool = False) -> bytes:
        return self.request(
            url, lambda reply: b"".join(self.chunks(reply, limit)), optional=optional
        )

    def exists(self, url: str) -> bool:
        """Whether a server has a file. Raises UpstreamError if it does not say."""
        try:
            return self.request(url, lambda reply: True)
        except NotFound:
            return False


def netrc_login(url: str) -> Login | None:
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        # Given a path, netrc does not refuse a file that others can read. Nor does pip.
        path = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
        if entry := netrc.netrc(path).hosts.get(urlsplit(url).hostname or ""):
            return entry[0], entry[2]
    return None


def _same_server(before: httpx.URL, after: httpx.URL) -> bool:
    """Whether a redirect keeps its origin, or only moves it from HTTP to HTTPS."""
    is_as_safe = after.scheme in (before.scheme, "https")
    return is_as_safe and (after.host, after.port) == (before.host, before.port)


def _retry_after(value: str) -> float:
    if value.strip().isdecimal():
        return float(value)
    try:
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0
