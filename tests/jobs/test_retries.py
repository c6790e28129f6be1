from builder.model.base import Release
from tests.support.published import fail, publish


def test_a_failure_is_queued_again_when_what_it_lacked_is_published(services):
    fail(services, "a", "missing-build-dependency", subject="b")
    publish(services, "c")
    assert services.store.queue.counts()["ready"] == 0
    publish(services, "b")
    assert services.store.queue.find(Release("trixie", "a", "1.0"))
