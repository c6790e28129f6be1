"""The routes of promised wheels. A client waits there, at no cost to others, for its build."""

import asyncio
import re
from urllib.parse import quote

from packaging.utils import parse_wheel_filename
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from builder.index.listing import failure_path
from builder.index.on_demand import NotOffered, OnDemand, OverLimit
from builder.index.serving.clients import client_of
from builder.index.serving.usage_counter import UsageCounter
from builder.index.serving.waits import Answer, Stopping, Waits
from builder.model import Release
from builder.store import Build
from builder.store.usage import Event, Use

MAX_WAITING = 1000
# pip gives up after 15 s of silence, so a redirect starts its clock again. That works only as often
# as a client follows redirects; after that, its own time-out decides.
HOLD_SECONDS, REDIRECTS, PIPS_REDIRECTS = 12, 7, 25
_UNCACHED = {"Cache-Control": "no-store"}


class Promises:
    """The routes of one tree."""

    def __init__(
        self, demand: OnDemand, waits: Waits, usage: UsageCounter, *, public: bool
    ) -> None:
        self._demand, self._waits, self._usage, self._public = demand, waits, usage, public

    def routes(self) -> list[BaseRoute]:
        path = "/{target}/on-demand/{name}/{filename}"
        return [Route(path, self.fetch), Route(path, self.ask, methods=["POST"])]

    def serves(self, request: Request) -> bool:
        is_logged_in = not (self._public or self._demand.settings.serve.trusted_network)
        address = request.client.host if request.client else ""
        return self._demand.serves(address, is_logged_in=is_logged_in)

    def _release(self, request: Request) -> Release:
        # The second keeps another site from starting builds through a visitor's browser.
        if not self.serves(request) or request.headers.get("Sec-Fetch-Site") == "cross-site":
            raise HTTPException(403, "This index does not build for you; see on_demand.clients.")
        target, name, filename = (
            request.path_params[key] for key in ("target", "name", "filename")
        )
        try:
            owner, version, _, _ = parse_wheel_filename(filename[:300].removesuffix(".metadata"))
        except ValueError:
            raise HTTPException(404) from None
        if owner != name or not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,199}", name):
            raise HTTPException(404)
        return Release(target, name, str(version))

    async def ask(self, request: Request) -> Response:
        """Queue a build for a person, who then watches it."""
        release = self._release(request)
        try:
            await self._waits.start(release, public=self._public)
        except (NotOffered, OverLimit) as error:
            return self._refusal(release, error)
        return RedirectResponse(f"../../running/{release.name}/{quote(release.version)}", 303)

    async def fetch(self, request: Request) -> Response:
        release, waits = self._release(request), self._waits
        if request.method == "HEAD":
            return Response(headers=_UNCACHED)
        if waits.waiting >= MAX_WAITING:
            return PlainTextResponse("Too many clients are waiting.", 503, {"Retry-After": "30"})
        is_metadata = request.path_params["filename"].endswith(".metadata")
        search, hops = waits.answer(release, self._public, is_metadata), _hops(request)
        client = client_of(request.headers.get("User-Agent", ""))
        may_hop = hops < (PIPS_REDIRECTS if client and client.installer == "pip" else REDIRECTS)
        waits.waiting += 1
        try:
            while not (await asyncio.wait([search], timeout=HOLD_SECONDS))[0]:
                if may_hop or await request.is_disconnected():
                    again = f"{quote(request.path_params['filename'])}?waited={hops + 1}"
                    return RedirectResponse(again, 307, _UNCACHED)
            return self._response(search.result(), ".metadata" if is_metadata else "")
        except (NotOffered, OverLimit) as error:
            return self._refusal(release, error)
        except Stopping:
            return PlainTextResponse("The index is stopping.", 503, {"Retry-After": "15"})
        finally:
            waits.waiting -= 1

    def _response(self, answer: Answer, suffix: str) -> Response:
        if isinstance(answer, bytes):
            return PlainTextResponse(
                answer, headers=_UNCACHED | {"X-Content-Type-Options": "nosniff"}
            )
        if answer.private and self._public:
            raise NotOffered
        if isinstance(answer, Build):
            self._usage.count(Event(Use.LACK, answer.name, answer.target, answer.private))
            return RedirectResponse(f"../../../{failure_path(answer)}", 307, _UNCACHED)
        place = f"../../simple/{answer.name}/{quote(answer.filename)}{suffix}"
        return RedirectResponse(place, 307, _UNCACHED)

    def _refusal(self, release: Release, error: Exception) -> Response:
        if isinstance(error, NotOffered):
            return PlainTextResponse("No wheel of that release is promised.", 404)
        self._usage.count(Event(Use.LACK, release.name, release.target, False))
        return PlainTextResponse("This index has reached on_demand.daily_limit.", 429)


def _hops(request: Request) -> int:
    text = request.query_params.get("waited", "")
    return int(text) if re.fullmatch(r"[0-9]{1,3}", text) else 0
