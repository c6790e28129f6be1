"""One attempt at a job: plan, build, check, and read the log if it went wrong."""

import dataclasses
import itertools
import time
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.errors import NotFound, Refusal
from builder.model import Job, Lock, Recipe, Record, Verdict
from builder.pipeline import diagnose
from builder.pipeline.diagnose import Finding
from builder.pipeline.plan import STAND_INS, Built, Planner, Source, needs_of
from builder.pipeline.steps import BuildFailed, Steps, record_of
from builder.upstream.contents import Contents
from builder.wheels.compare import differences

MAX_ROUNDS = 6  # of a backend asking for more requirements


@dataclass(frozen=True)
class Repair:
    description: str
    recipe: Recipe
    speculative: bool = False  # if it does not help, the earlier diagnosis stands


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    lock: Lock | None = None
    record: Record | None = None
    path: Path | None = None
    findings: tuple[Finding, ...] = ()  # beside a wheel: the signs that it lacks an extension
    repair: Repair | None = None
    seconds: float = 0


class _MoreRequirements(Exception):
    pass


class Attempts:
    def __init__(
        self, job: Job, source: Source, steps: Steps, built: Built, metadata_only: bool
    ) -> None:
        self.source, self.steps, self.log = source, steps, steps.log
        self.planner = Planner(steps.workshop, steps.inputs, built, job)
        self.metadata_only = metadata_only
        self.asked: list[str] = []
        self.count = 0

    def run(self, recipe: Recipe, repair: Repair | None = None) -> Trial:
        self.count += 1
        if repair:
            self.log.announce(f"attempt {self.count}: {repair.description}")
        else:
            self.log.note(f"attempt {self.count}")
        started = time.monotonic()
        try:
            trial = self._until_satisfied(recipe)
        except NotFound:
            # Mirrors drop old versions, so the package lists may have gone stale.
            if not self.steps.workshop.archive(self.planner.target).update():
                raise
            trial = self._until_satisfied(recipe)
        self.log.note(f"attempt {self.count} ended: {trial.verdict.detail or 'built'}")
        return dataclasses.replace(trial, repair=repair, seconds=time.monotonic() - started)

    def _until_satisfied(self, recipe: Recipe) -> Trial:
        for _ in range(MAX_ROUNDS):
            try:
                with self.log.phase("resolve"):
                    lock = self.planner.plan(self.source, recipe, self.asked)
            except Refusal as refusal:
                return Trial(Verdict.of(refusal))
            used = ", ".join(f"{wheel.name} {wheel.version}" for wheel in lock.wheels) or "none"
            self.log.note(f"build requirements as of {lock.as_of or 'today (undated)'}: {used}")
            try:
                return self._build(lock)
            except _MoreRequirements:
                self.log.note(f"the backend asks for {', '.join(self.asked)}")
        detail = f"Its backend still asked for new requirements after {MAX_ROUNDS} rounds."
        return Trial(Verdict.of(Refusal("missing-build-dependency", detail)))

    def _build(self, lock: Lock) -> Trial:
        steps, start, sdist = self.steps, self.log.position, self.source.contents

        def on_requires(lines: list[str]) -> None:
            new = [line for line in lines if line not in self.asked]
            if not _satisfies(lock, new):
                self.asked += new
                raise _MoreRequirements

        def findings() -> tuple[Finding, ...]:
            return diagnose.scan(self.log.path, start).findings

        try:
            if self.metadata_only:
                path = files.partial(steps.scratch / "metadata")
                steps.sandbox(lock, sdist, path, on_requires, metadata_only=True)
                return Trial(Verdict(status="built"), lock, path=path)
            product = steps.produce(lock, sdist, on_requires)
            signs = diagnose.dropped_extension(findings(), has_compiled=bool(product.contents.arm))
            record = record_of(lock, product, steps.load(lock, product))
            return Trial(Verdict(status="built"), lock, record, product.path, signs)
        except Refusal as refusal:
            found = findings() if refusal.cause == "import-error" else ()
            linking = tuple(finding for finding in found if finding.rule.after_import)
            return Trial(Verdict.of(refusal), lock, findings=linking)
        except BuildFailed as failure:
            scan = diagnose.scan(self.log.path, start)
            verdict, limit = scan.verdict(), failure.exit.limit
            if limit or verdict.cause == "disk-limit":
                verdict = Verdict.of(steps.limit_refusal(limit or "disk-limit"))
                return Trial(verdict.replace(evidence=scan.tail), lock)
            return Trial(verdict, lock, findings=scan.findings)

    def conclude(self, trials: list[Trial]) -> Trial:
        """The trial to publish, or else the one whose failure to report."""
        made = [trial for trial in trials if trial.path]
        if not made:
            for before, trial in itertools.pairwise(trials):
                futile = trial.lock is None and trial.repair and trial.repair.recipe.constraints
                if futile or (trial.repair and trial.repair.speculative):
                    return before
            return self._reconsidered(trials[-1])
        best = max(made, key=lambda t: (not t.findings, len(t.record.sections) if t.record else 0))
        if best.record is None:
            return best
        record = best.record
        repairs = (t.repair.description for t in trials[: trials.index(best) + 1] if t.repair)
        warnings = record.warnings
        if best.findings:
            reason = best.findings[0].verdict.detail
            warnings = (f"A compiled extension was left out of this wheel. {reason}", *warnings)
        twice = self.steps.workshop.settings.build_twice
        if twice and (failure := self._build_again(record)):
            return Trial(failure, best.lock)
        record = record.replace(repairs=tuple(repairs), warnings=warnings, built_twice=twice)
        return dataclasses.replace(best, record=record)

    def _reconsidered(self, trial: Trial) -> Trial:
        """A file that no Debian package has may be one that was left out of the sdist."""
        first = next(iter(trial.findings), None)
        if first is None or first.rule.find not in ("header", "program") or trial.lock is None:
            return trial
        name, workshop = first.subject or "", self.steps.workshop
        quoted = any(f'include "{name}"' in line for line in first.evidence)
        opened = any(f.position == first.position and f is not first for f in trial.findings)
        if (quoted or opened) and not Contents(workshop.archive(trial.lock.target)).find(
            first.rule.find, name
        ):
            rule = next(rule for rule in diagnose.rules() if rule.id == "source-file")
            return dataclasses.replace(trial, verdict=dataclasses.replace(first, rule=rule).verdict)
        return trial

    def _build_again(self, record: Record) -> Verdict | None:
        self.log.announce("building a second time, to compare")
        try:
            product = self.steps.produce(record.lock, self.source.contents)
            if files.sha256(product.path) == record.sha256:
                return None
            problem = "; ".join(map(str, differences(record, product.contents)[:10]))
        except BuildFailed:
            problem = "the second one failed"
        remedy = "Remove the cause with a recipe, or turn build_twice off."
        return Verdict.of(Refusal("not-reproducible", f"Two builds differ: {problem}.", remedy))


def _satisfies(lock: Lock, lines: list[str]) -> bool:
    versions = {wheel.name: wheel.version for wheel in lock.wheels}
    return all(
        STAND_INS.get(need.name) in lock.recipe.apt
        or (
            need.name in versions
            and not need.extras
            and need.specifier.contains(versions[need.name], prereleases=True)
        )
        for need in needs_of(lines, lock.target)
    )
