"""Prometheus metrics, read from the database at each scrape."""

import shutil
from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from builder.model import shipped_targets
from builder.store import Store, reports
from builder.store.usage import DAYS

MEDIA_TYPE = CONTENT_TYPE_LATEST
MOST_NAMED = 100


class _FromStore(Collector):
    def __init__(self, store: Store, public: bool) -> None:
        self.store, self.public = store, public

    def collect(self) -> Iterator[Metric]:
        store, state = self.store, self.store.state
        # Private builds are counted too, unless that would name a target that has only those.
        named = {*shipped_targets(), *store.wheels.count_by_target(public=True)}
        wheels = GaugeMetricFamily("builder_wheels", "Published wheels", labels=["target"])
        for target, count in store.wheels.count_by_target().items():
            if target in named or not self.public:
                wheels.add_metric([target], count)
        builds = CounterMetricFamily("builder_builds", "Finished builds", labels=["status"])
        for status, count in reports.builds_by_status(store).items():
            builds.add_metric([status], count)
        labels = ["target", "status", "cause"]
        releases = GaugeMetricFamily("builder_releases", "Latest results", labels=labels)
        for tally in reports.latest_by_target(store):
            if tally.group in named or not self.public:
                releases.add_metric([tally.group, tally.status, tally.cause or ""], tally.count)
        queue = GaugeMetricFamily("builder_queue_jobs", "Queued jobs", labels=["state"])
        for name, count in store.queue.counts().items():
            queue.add_metric([name], count)
        workers = store.workers.present()
        jobs = GaugeMetricFamily("builder_worker_jobs", "Jobs on a worker", labels=["worker"])
        for worker in workers:
            jobs.add_metric([worker.name], len(worker.jobs))
        yield from (wheels, builds, releases, queue, jobs)
        boards = store.usage.summary(public=self.public, most=MOST_NAMED)
        for name, text, label, counts in (
            ("downloads", "Downloads of our wheels", "project", boards.downloads),
            ("lacking", "Requests for a project with no wheel", "project", boards.lacking),
            ("requests", "Installers' requests for pages", "system", boards.systems),
        ):
            family = GaugeMetricFamily(
                f"builder_recent_{name}", f"{text}, in {DAYS} days", labels=[label, "target"]
            )
            for one in counts:
                family.add_metric([one.name, one.target], one.count)
            yield family
        for name, text, value in (
            ("on_demand_releases", "Asked for in the last day", store.demand.admitted_today()),
            ("workers", "Remote workers heard from lately", len(workers)),
            ("paused", "Whether building is paused", bool(state.get("paused"))),
            ("last_poll_timestamp_seconds", "The last good poll", state.get("last_poll", 0)),
            ("disk_free_bytes", "Room in the data directory", shutil.disk_usage(store.root).free),
        ):
            yield GaugeMetricFamily(f"builder_{name}", text, value)


def render(store: Store, *, public: bool) -> bytes:
    registry = CollectorRegistry()
    registry.register(_FromStore(store, public))
    return generate_latest(registry)
