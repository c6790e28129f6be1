import json

import pytest

from builder.jobs.services import open_services
from builder.schedule.webhook import Webhook
from tests.support.packages import wheel
from tests.support.published import fail, publish
from tests.support.upstream import Server


class Receiver(Server):
    def __init__(self):
        super().__init__()
        self.status, self.events = 200, []

    def answer(self, handler):
        event = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        if self.status == 200:
            self.events.append(event)
        return self.status, {}, b""


@pytest.fixture
def receiver():
    with Receiver() as served:
        yield served


def test_only_new_failures_and_recoveries_are_told_and_none_is_lost(services, builder, receiver):
    builder.configure(webhook_url=f"{receiver.root}secret", public_url="https://example.org/w")

    def deliver():
        """As a fresh process would."""
        with open_services(builder.settings) as fresh:
            webhook = Webhook(fresh.settings, fresh.store, fresh.http)
            webhook.deliver()
        told, receiver.events = receiver.events, []
        return webhook.problem or [f"{one['name']} {one['event']}" for one in told], told

    fail(services, "old", "compile-error")
    assert deliver()[0] == []
    build = fail(services, "a", "compile-error", detail="<!channel>")
    fail(services, "ours", "docker", status="error")
    publish(services, "fine")
    receiver.status = 500
    assert deliver()[0] == "The webhook answered 500."
    receiver.status = 200
    summary, (event,) = deliver()
    assert summary == ["a failed"]
    assert event["text"] == "a 1.0 (trixie) failed: &lt;!channel&gt;"
    assert event["url"] == f"https://example.org/w/builds/{build.id}.html"
    fail(services, "a", "compile-error")
    assert deliver()[0] == []
    publish(services, wheel("a", "1.1"))
    publish(services, wheel("a", "1.2"))
    assert deliver()[0] == ["a recovered"]
    assert set(receiver.paths()) == {"/secret"}


def test_a_sweep_tells_the_webhook(services, builder, index, receiver):
    index.add(wheel("a"))
    builder.configure(webhook_url=receiver.root)
    builder("sweep", "--watch", "a")
    fail(services, "b", "compile-error")
    builder("sweep", "--watch", "a")
    assert [event["name"] for event in receiver.events] == ["b"]
