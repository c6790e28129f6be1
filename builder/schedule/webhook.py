"""Tells a webhook of each new failure, and of each project that builds again."""

import json
import logging
import time

import httpx

from builder.config import Settings
from builder.model import Status
from builder.store import Build, Store
from builder.upstream import Http

TOLD = "webhook.told"  # in `state`: the id of the last build that was dealt with
TIMEOUT, BACK_OFF = 10, 60  # seconds
_FAILURES = (Status.FAILED, Status.UNSUPPORTED)
log = logging.getLogger("builder")


def is_new_failure(store: Store, build: Build, last_old_build: int) -> bool:
    """Whether a release fails, and had not failed in that way by `last_old_build`."""
    earlier = store.builds.previous(build.release, last_old_build)
    return build.status in _FAILURES and (earlier is None or earlier.cause != build.cause)


class Webhook:
    """An event that cannot be delivered is tried again, by the next process if need be."""

    def __init__(self, settings: Settings, store: Store, http: Http) -> None:
        self._settings, self._store, self._http = settings, store, http
        self._next_try = 0.0
        self.problem: str | None = None  # why the last delivery failed
        # What happened before there was a webhook is no news.
        if not self._settings.webhook_url:
            self._store.state.set(TOLD, None)
        elif self._store.state.get(TOLD) is None:
            self._store.state.set(TOLD, self._store.builds.last_id())

    def deliver(self) -> None:
        url, state = self._settings.webhook_url, self._store.state
        if not url or time.monotonic() < self._next_try:
            return
        for build in self._store.builds.latest_after(state.get(TOLD, 0)):
            if event := self._event(build):
                self.problem = self._post(url, self._payload(event, build))
                if self.problem:
                    log.info("%s", self.problem)
                    self._next_try = time.monotonic() + BACK_OFF
                    return
            state.set(TOLD, build.id)

    def _event(self, build: Build) -> str | None:
        told = self._store.state.get(TOLD, 0)
        if is_new_failure(self._store, build, told):
            return "failed"
        before = self._store.builds.previous_of_project(build, told)
        was_broken = before is not None and before.status in _FAILURES
        return "recovered" if build.status == Status.BUILT and was_broken else None

    def _payload(self, event: str, build: Build) -> dict[str, object]:
        index = self._settings.public_url and self._http.public(self._settings.public_url)
        news = f"failed: {build.detail}" if event == "failed" else "builds again."
        # Chat services read these three as markup, and a build's own words are in the detail.
        text = f"{build.name} {build.version} ({build.target}) {news}"
        plain = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {
            "event": event,
            "text": plain,
            **build.model_dump(include={"name", "version", "target", "status", "cause", "detail"}),
            "url": index and f"{index}{'private/' if build.private else ''}builds/{build.id}.html",
        }

    def _post(self, url: str, payload: dict[str, object]) -> str | None:
        """Say what went wrong, without the address, whose path is often a secret."""
        headers = {"Content-Type": "application/json"}
        try:
            reply = self._http.send("POST", url, json.dumps(payload), headers, TIMEOUT)
        except httpx.HTTPError as error:
            return f"The webhook cannot be reached: {type(error).__name__}."
        return None if reply.is_success else f"The webhook answered {reply.status_code}."
