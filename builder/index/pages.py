"""The pages that people browse, and the JSON for each project."""

from __future__ import annotations

import functools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from builder import targets
from builder.config import Settings
from builder.model import RECORD_SUFFIX, now
from builder.store import reports
from builder.store.results import Store
from builder.store.rows import Build, Wheel
from builder.text import printable, redact, size

if TYPE_CHECKING:
    import jinja2

HERE = Path(__file__).parent
LOG_SHOWN = 200_000  # bytes, from the end
CHART_DAYS, CHART_CAUSES = 14, 5


def _when(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M UTC")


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
    environment.filters |= {"when": _when, "duration": _duration, "size": size}
    return environment


class Pages:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings

    def _render(self, template: str, top: str, **values: Any) -> str:
        """Links are relative to `top`, so the index works under any prefix."""
        page = _templates().get_template(template)
        return printable(page.render(top=top, record_suffix=RECORD_SUFFIX, **values))

    def assets(self) -> Iterator[tuple[str, str]]:
        for path in sorted((HERE / "static").iterdir()):
            yield f"static/{path.name}", path.read_text()

    def home(self) -> str:
        used = self.store.db.column("SELECT DISTINCT target FROM wheels")
        return self._render(
            "home.html",
            "./",
            address=redact(self.settings.public_url or "http://INDEX/"),
            targets=list(dict.fromkeys([*self.settings.targets, *used])),
            chart=self._chart(),
            **reports.overview(self.store),
        )

    def _chart(self) -> dict[str, Any]:
        rows = reports.by_day(self.store, CHART_DAYS)
        causes: Counter[str] = Counter()
        for row in rows:
            if row["status"] not in ("built", "skipped"):
                causes[row["cause"]] += row["count"]
        named = [cause for cause, _ in causes.most_common(CHART_CAUSES)]
        colours = {"built": "built", **{cause: f"c{n}" for n, cause in enumerate(named)}}
        colours |= {"other causes": "other", "skipped": "skipped"}
        today = now().date()
        days: dict[str, Counter[str]] = {
            str(today - timedelta(back)): Counter() for back in reversed(range(CHART_DAYS))
        }
        for row in rows:
            label = row["status"] if row["status"] in ("built", "skipped") else row["cause"]
            counts = days.setdefault(row["day"], Counter())
            counts[label if label in colours else "other causes"] += row["count"]
        shown = {k: v for k, v in colours.items() if any(k in counts for counts in days.values())}
        return {"days": days, "colours": shown, "peak": max(c.total() for c in days.values())}

    def project(self, name: str, wheels: Sequence[Wheel], builds: Sequence[Build]) -> str:
        columns = sorted({build.target for build in builds}, key=_target_order)
        versions = sorted({build.version for build in builds}, key=Version, reverse=True)
        cells = {(b.version, b.target): {"build": b, "wheels": []} for b in builds}
        newest: dict[str, Wheel] = {}
        for wheel in sorted(wheels, key=lambda wheel: (Version(wheel.version), wheel.id)):
            cell: Any = cells[wheel.version, wheel.target]
            cell["wheels"].append(wheel)
            if wheel.yanked is None:
                newest[wheel.target] = wheel
        return self._render(
            "project.html",
            "../../",
            name=name,
            summary=wheels[-1].summary if wheels else None,
            columns=columns,
            versions=versions,
            cells=cells,
            newest=[newest[target] for target in columns if target in newest],
        )

    def project_json(self, name: str, wheels: Sequence[Wheel], builds: Sequence[Build]) -> str:
        """piwheels' field names. One file name can differ by target, so `targets` has them all."""
        releases: dict[str, dict[str, Any]] = {}
        for build in sorted(builds, key=lambda b: (Version(b.version), b.target), reverse=True):
            own = [w for w in wheels if (w.version, w.target) == (build.version, build.target)]
            listing = {wheel.filename: _file_json(wheel) for wheel in own}
            every = [wheel for wheel in wheels if wheel.version == build.version]
            first = min((wheel.published for wheel in every), default=build.finished)
            release = releases.setdefault(
                build.version,
                {
                    "released": datetime.fromtimestamp(first, UTC).strftime("%Y-%m-%d %H:%M:%S"),
                    "prerelease": Version(build.version).is_prerelease,
                    "yanked": bool(every) and all(wheel.yanked is not None for wheel in every),
                    "skip_reason": build.detail if build.status == "skipped" and not every else "",
                    "files": {},
                    "targets": {},
                },
            )
            release["files"] = listing | release["files"]
            result = {"status": build.status, "cause": build.cause, "detail": build.detail}
            release["targets"][build.target] = result | {"files": listing}
        summary = wheels[-1].summary if wheels else None
        return json.dumps({"package": name, "summary": summary, "releases": releases})

    def build(self, build: Build) -> str:
        log, cut = None, False
        if build.log_path.exists():
            with build.log_path.open("rb") as file:
                cut = file.seek(max(file.seek(0, 2) - LOG_SHOWN, 0)) > 0
                log = file.read().decode(errors="replace")
        wheel = self.store.wheel_of(build)
        return self._render(
            "build.html",
            "../",
            build=build,
            outcome=build.details(),
            wheel=wheel,
            record=wheel.record() if wheel and wheel.record_path.exists() else None,
            log=log.partition("\n")[2] if log and cut else log,
            cut=cut,
        )


def _target_order(name: str) -> tuple[int, str]:
    shipped = list(targets.shipped())
    return shipped.index(name) if name in shipped else len(shipped), name


def _file_json(wheel: Wheel) -> dict[str, Any]:
    python, abi, platform = wheel.filename.removesuffix(".whl").split("-")[-3:]
    shipped = targets.shipped().get(wheel.target)
    return {
        "filehash": wheel.sha256,
        "filesize": wheel.size,
        "builder_abi": f"cp{shipped.python_short.replace('.', '')}" if shipped else python,
        "file_abi_tag": abi,
        "platform": platform,
        "requires_python": wheel.requires_python,
        "apt_dependencies": wheel.apt_runtime,
        "pip_dependencies": wheel.requires,
        "target": wheel.target,
        "verified": wheel.verified,
        "yanked": wheel.yanked is not None,
    }
