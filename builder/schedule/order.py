"""All that one `builder build` asks for, for one target: specs, files and their closure."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from builder import targets
from builder.errors import Refusal
from builder.model import Job, Verdict
from builder.pipeline.inputs import Inputs
from builder.pipeline.plan import find_source, job_for
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Need, Unresolvable
from builder.resolve.requirements import Line, Requirements
from builder.schedule.closure import Closure, Item, Resolver, sandbox_metadata
from builder.schedule.request import Request, Result, Unbuildable
from builder.schedule.wheelhouse import Entry, system_packages
from builder.store.queue import key_of
from builder.store.results import BuiltSoFar
from builder.upstream.cache import in_parallel
from builder.upstream.pages import File

COMMAND_LINE = "the command line"


@dataclass
class Order:
    request: Request
    target: str
    named: Sequence[Requirement]  # always built, even where upstream has a wheel
    listed: Requirements
    with_deps: bool
    jobs: list[Job] = field(default_factory=list)
    unbuildable: list[Unbuildable] = field(default_factory=list)
    closure: Closure = field(default_factory=lambda: Closure([], []))
    started: float = field(default_factory=time.time)

    def choose_named(self) -> None:
        for spec in self.named:
            if spec.marker and not targets.applies(
                spec.marker, self.request.workshop.target(self.target)
            ):
                continue
            limited = Requirement(str(spec))
            for need in self._needs(self.listed.constraints) if self.listed.constraints else ():
                if need.name == spec.name:
                    limited.specifier &= need.specifier
            job = self.request.job_for_spec(limited, self.target)
            if isinstance(job, Unbuildable):
                self.unbuildable.append(job)
            elif job not in self.jobs:
                self.jobs.append(job)

    def _needs(self, lines: Sequence[Line]) -> list[Need]:
        target = self.request.workshop.target(self.target)
        return [
            Need.of(line.requirement, (f"{_bare(line.requirement)} ({line.origin})",), line.hashes)
            for line in lines
            if targets.applies(line.requirement.marker, target)
        ]

    def resolve(self, *, dry_run: bool = False) -> list[Job]:
        """Work out the closure from what is known so far, and return what is left to build."""
        workshop, lines = self.request.workshop, list(self.listed.lines)
        for job in self.jobs if self.with_deps else ():
            extras = sorted(
                {extra for spec in self.named if spec.name == job.name for extra in spec.extras}
            )
            lines.append(
                Line(Requirement(f"{job.name}[{','.join(extras)}]=={job.version}"), COMMAND_LINE)
            )
        if not lines:
            return []
        built = BuiltSoFar(self.request.store, self.started, True)

        def ask_sandbox(file: File) -> Metadata | None:
            if not (dry_run and self.with_deps):
                return None
            observer, job = self.request.coordinator.observer, job_for(file, self.target)
            try:
                progress = functools.partial(observer.progress, job)
                return sandbox_metadata(workshop, built, self.target, file, progress)
            finally:
                observer.left(job)

        resolver = Resolver(workshop, built, self.target, ask_sandbox, with_deps=self.with_deps)
        self.closure = resolver.resolve(self._needs(lines), self._needs(self.listed.constraints))
        wanted = (item for item in self.closure.items if item.action in ("build", "reuse"))
        jobs = (job_for(item.file, self.target) for item in wanted)
        return [job for job in jobs if key_of(job) not in self.request.results]

    def _extra_items(self) -> list[Item]:
        named = {job.name for job in self.jobs}
        return [item for item in self.closure.items if item.file.name not in named]

    def results(self) -> list[Result]:
        """In the order asked. Upstream's wheels are `skipped`: nothing had to be built."""
        found = self.request.results
        results = [one.result() for one in self.unbuildable] + [
            found[key_of(job)] for job in self.jobs
        ]
        for item in self._extra_items():
            name, version = item.file.name, str(item.file.version)
            detail = f"Upstream's {item.file.filename} suits {self.target}."
            verdict = item.verdict or Verdict(
                status="skipped", cause="upstream-wheel", detail=detail
            )
            blank = Unbuildable(name, version, self.target, verdict).result()
            result = found.get((self.target, name, version), blank) if item.file.is_sdist else blank
            results.append(result | {"needed_by": list(item.chain)})
        for problem in self.closure.problems:
            blank = Unbuildable(
                problem.needs[0].name, None, self.target, _verdict(problem)
            ).result()
            results.append(blank | {"needed_by": list(problem.needs[0].chain)})
        return results

    def entries(self) -> list[Entry]:
        """What goes in a wheelhouse. Upstream's wheels are downloaded here."""
        upstream = self.request.workshop.upstream

        def download(file: File) -> Entry:
            path = upstream.download(file)
            apt = [] if file.filename.endswith("-any.whl") else system_packages(path)
            return Entry(file.name, str(file.version), file.filename, path.name, path, apt)

        items = self._extra_items()
        entries = in_parallel(download, [item.file for item in items if not item.file.is_sdist])
        for result in self.results():
            if result["status"] == "built":
                path = Path(result["wheel"])
                release = result["name"], result["version"]
                entries.append(
                    Entry(*release, path.name, result["sha256"], path, result["apt_runtime"])
                )
        return entries

    def plan(self) -> list[dict[str, Any]]:
        """What `--dry-run` shows."""
        rows = []

        def add(
            action: str, name: str, version: object, chain: Sequence[str], detail: object
        ) -> None:
            release = {"name": name, "version": version and str(version), "target": self.target}
            # Without file names and line numbers, the plan is the same however a file is laid out.
            askers = [link.partition(" (")[0] for link in chain]
            for line in (*self.listed.lines, *self.listed.constraints) if detail else ():
                detail = str(detail).replace(f" ({line.origin})", "")
            rows.append({"action": action, **release, "needed_by": askers, "detail": detail})

        for one in self.unbuildable:
            add("impossible", one.name, one.version, (), one.verdict.detail)
        for job in self.jobs:
            reason = None if self.request.reusable(job) else self._obstacle(job)
            action = "reuse" if self.request.reusable(job) else "impossible" if reason else "build"
            add(action, job.name, job.version, (), reason)
        for item in self._extra_items():
            action = "build" if item.action == "reuse" and self.request.force else item.action
            unknown = "Its own requirements will be known once it is built."
            detail = unknown if self.with_deps and not item.known else None
            add(action, item.file.name, item.file.version, item.chain, detail)
        for problem in self.closure.problems:
            add("impossible", problem.needs[0].name, None, problem.needs[0].chain, problem.reason)
        return rows

    def _obstacle(self, job: Job) -> str | None:
        workshop = self.request.workshop
        try:
            inputs = Inputs(workshop, workshop.target(self.target))
            find_source(job, workshop, inputs, workshop.settings.limits.disk)
        except Refusal as refusal:
            return refusal.message
        return None


def _bare(requirement: Requirement) -> str:
    return str(Need.of(requirement))


def _verdict(problem: Unresolvable) -> Verdict:
    cause = "conflict" if len(problem.needs) > 1 else "unresolvable"
    remedy = "Loosen or remove that requirement, or supply it as a private sdist."
    return Verdict.of(Refusal(cause, f"Cannot resolve: {problem.reason}.", remedy))


def fulfil(request: Request, orders: Sequence[Order]) -> None:
    """Each round of builds can reveal more requirements."""
    jobs = [job for order in orders for job in order.jobs]
    while jobs := [*jobs, *(job for order in orders for job in order.resolve())]:
        request.build(jobs)
        if all(request.results[key_of(job)].get("reused") for job in jobs):
            return  # nothing was learnt
        jobs = []
