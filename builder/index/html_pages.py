"""The pages that people browse."""

from __future__ import annotations

import contextlib
import functools
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote

from packaging.version import Version

from builder.config import Settings
from builder.errors import DamagedData
from builder.index.pip_command import pip_command
from builder.model import Status, Tested, now, shipped_targets
from builder.model.record import RECORD_SUFFIX
from builder.store import Build, QueuedJob, Store, Wheel, reports
from builder.text import printable, size

if TYPE_CHECKING:
    import jinja2

HERE = Path(__file__).parent
ADDRESS = "index.address"  # in `state`: the last `public_url`
ON_DEMAND = "index.on_demand"  # in `state`: whether the last server built on demand
LOG_SHOWN = 200_000  # bytes, from the end
FEED_LENGTH = 50
CHART_DAYS, CHART_CAUSES = 14, 5


def _when(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _instant(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")


def _feed_id(name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_OID, name).urn


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


@functools.cache
def _templates() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"when": _when, "instant": _instant, "duration": _duration, "size": size}
    return environment


class Offer(NamedTuple):
    """How a release that has no wheel here is to be had."""

    kind: Literal["upstream", "not built", "ask", "queued"]
    path: str = ""  # to post to, for a build


class Pages:
    def __init__(
        self, store: Store, settings: Settings, *, public: bool, is_export: bool = False
    ) -> None:
        """The pages of an export say nothing of the machine that builds."""
        self._store, self._settings, self._public = store, settings, public
        self._is_export = is_export

    def _address(self) -> str:
        """The tree's address. Where none is stored, site.js fills in the one that it is read at."""
        stored = None if self._is_export else self._store.state.get(ADDRESS)
        return f"{stored}{'' if self._public else 'private/'}" if stored else "http://INDEX/"

    def _pip_command(self, wheel: Wheel) -> str:
        tree = self._address()

        def place(one: Wheel) -> str:
            return f"{tree}{one.target}/simple/{one.name}/{quote(one.filename)}"

        return pip_command(self._store, wheel, tree, place)

    def _render(self, template: str, top: str, **values: Any) -> str:
        """Render a page. Its links are relative to `top`, so the index works under any prefix."""
        page = _templates().get_template(template)
        return printable(page.render(top=top, record_suffix=RECORD_SUFFIX, **values))

    def assets(self) -> Iterator[tuple[str, str]]:
        for path in sorted((HERE / "static").iterdir()):
            yield f"static/{path.name}", path.read_text()

    def home(self) -> str:
        used = self._store.wheels.count_by_target(public=self._public)
        own = [
            one for one in self._settings.targets if one in shipped_targets() or not self._public
        ]
        return self._render(
            "home.html",
            "./",
            address=self._address(),
            public=self._public,
            is_export=self._is_export,
            is_on_demand=self._store.state.get(ON_DEMAND) and not self._is_export,
            named={*shipped_targets(), *used, *own},
            targets=list(used or own),
            chart=self._chart(),
            **dict(reports.overview(self._store, public=self._public)),
        )

    def queue(self) -> str:
        """Render the part of the home page that site.js keeps fresh."""
        store, public = self._store, self._public
        counts, jobs = store.queue.counts(public=public), reports.next_jobs(store, public=public)
        return self._render("queue.html", "./", queue=counts, jobs=jobs, is_live=True)

    def running(self, queued: QueuedJob, log: str) -> str:
        return self._render(
            "running.html", "../../../", job=queued.job, state=queued.state, log=log
        )

    def all_projects(self) -> str:
        names = self._store.builds.project_names(public=self._public)
        return self._render("projects.html", "../", names=names)

    def no_project(self) -> str:
        return self._render("no_project.html", "../../")

    def feed(self) -> str:
        builds = self._store.builds.for_feed(FEED_LENGTH, public=self._public)
        text = self._render(
            "feed.xml",
            "./",
            id=_feed_id("feed"),
            updated=max((build.finished for build in builds), default=0),
            entries=[(_feed_id(f"{build.id} {build.finished}"), build) for build in builds],
        )
        return text.translate({0xFFFE: None, 0xFFFF: None})  # XML has no way to write these

    def _chart(self) -> dict[str, Any]:
        rows = reports.by_day(self._store, CHART_DAYS, public=self._public)
        causes: Counter[str] = Counter()
        for row in rows:
            if row.status not in (Status.BUILT, Status.SKIPPED):
                causes[str(row.cause)] += row.count
        named = [cause for cause, _ in causes.most_common(CHART_CAUSES)]
        colours = {"built": "built", **{cause: f"c{n}" for n, cause in enumerate(named)}}
        colours |= {"other causes": "other", "skipped": "skipped"}
        today = now().date()
        days: dict[str, Counter[str]] = {
            str(today - timedelta(back)): Counter() for back in reversed(range(CHART_DAYS))
        }
        for row in rows:
            label = row.status if row.status in (Status.BUILT, Status.SKIPPED) else str(row.cause)
            counts = days.setdefault(row.group, Counter())
            counts[label if label in colours else "other causes"] += row.count
        shown = {k: v for k, v in colours.items() if any(k in counts for counts in days.values())}
        return {"days": days, "colours": shown, "peak": max(c.total() for c in days.values())}

    def project(
        self,
        name: str,
        wheels: Sequence[Wheel],
        builds: Sequence[Build],
        offers: Mapping[tuple[str, str], Offer] | None = None,
    ) -> str:
        """Render a project's page. `offers` are for upstream's releases, by version and target."""
        known = {*(offers or ()), *((build.version, build.target) for build in builds)}
        columns = sorted({target for _, target in known}, key=_target_order)
        versions = sorted({version for version, _ in known}, key=Version, reverse=True)
        cells = {(b.version, b.target): {"build": b, "wheels": []} for b in builds}
        newest: dict[str, Wheel] = {}
        for wheel in sorted(wheels, key=lambda wheel: (Version(wheel.version), wheel.last_wanted)):
            cell: Any = cells[wheel.version, wheel.target]
            cell["wheels"].append(wheel)
            if wheel.yanked is None and not wheel.quarantined:
                newest[wheel.target] = wheel
        return self._render(
            "project.html",
            "../../",
            name=name,
            summary=wheels[-1].summary if wheels else None,
            columns=columns,
            versions=versions,
            cells=cells,
            offers=offers or {},
            warnings={wheel.id: self._warnings(wheel) for wheel in wheels},
            newest=[(newest[t], self._pip_command(newest[t])) for t in columns if t in newest],
        )

    def _warnings(self, wheel: Wheel) -> Sequence[str]:
        """Only these wheels' records are read, since a project may have hundreds."""
        is_doubtful = wheel.incomplete or wheel.tested in (Tested.PARTIAL, Tested.FAILED)
        record = self._store.records.any_copy(wheel) if is_doubtful else None
        return record.all_warnings if record else ()

    def build(self, build: Build) -> str:
        log, cut = None, False
        if build.log_path.exists():
            with build.log_path.open("rb") as file:
                cut = file.seek(max(file.seek(0, 2) - LOG_SHOWN, 0)) > 0
                log = file.read().decode(errors="replace")
        wheel = self._store.wheels.get(build.wheel)
        record = None
        if wheel:
            with contextlib.suppress(DamagedData):  # the page does without its warnings
                record = self._store.records.read(wheel)
        return self._render(
            "build.html",
            "../",
            build=build,
            outcome=build.details(),
            wheel=wheel,
            record=record,
            log=log.partition("\n")[2] if log and cut else log,
            cut=cut,
        )


def _target_order(name: str) -> tuple[int, str]:
    shipped = list(shipped_targets())
    return shipped.index(name) if name in shipped else len(shipped), name
