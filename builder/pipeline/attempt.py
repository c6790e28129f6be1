"""One attempt at a job: plan, compile, normalise, test, and choose a repair if it went wrong."""

import contextlib
import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from builder import files
from builder.diagnose.omissions import omission_warnings
from builder.diagnose.repairs import Evidence, Repairer, first_cause
from builder.diagnose.rules import Finding
from builder.diagnose.scan import dropped_extension, scan_log
from builder.errors import Refusal, UpstreamError
from builder.keys import key_of
from builder.model.causes import Cause, Status
from builder.model.job import Attempt, Checkpoint, Needs, Repair, Verdict
from builder.model.lock import Lock
from builder.model.recipe import Recipe
from builder.pipeline.cargo import with_cargo_locks
from builder.pipeline.compile import Compilation, compile_sdist, diagnose_failure
from builder.pipeline.inputs import MissingDeb
from builder.pipeline.normalise import normalise
from builder.pipeline.plan import Planner, satisfies
from builder.pipeline.session import Session
from builder.pipeline.source import Source
from builder.pipeline.testing import WheelTester
from builder.pipeline.verdicts import WheelFailed
from builder.sandbox.plans import Product

MAX_ROUNDS = 6  # of a backend asking for more requirements


class WheelBuilder:
    """Makes the attempts at one sdist. Each wheel that they make is left in the cache."""

    def __init__(
        self,
        session: Session,
        source: Source,
        recipe: Recipe,
        planner: Planner,
        repairer: Repairer,
        tester: WheelTester,
        *,
        product: Product,
        output: Path,
    ) -> None:
        """A `product` other than a wheel is neither checked nor tested, and is left at `output`."""
        self._session, self._source, self._recipe = session, source, recipe
        self._planner, self._repairer, self._tester = planner, repairer, tester
        self._product, self._output = product, output
        self._context, self._log = session.context, session.log

    def resume(self, saved: Checkpoint | None) -> Checkpoint:
        """Go on from `saved` if it still holds, and otherwise start from nothing."""
        basis = key_of(self._source.artifact.sha256, self._recipe.key)
        if saved and saved.basis in (basis, None):
            made = (attempt.record for attempt in saved.attempts if attempt.record)
            if all(self._context.cache.find(record.untagged_sha256) for record in made):
                return saved
        return Checkpoint(basis=basis, awaited=saved.awaited if saved else ())

    def attempt(self, state: Checkpoint) -> Checkpoint | Needs:
        """Make the next attempt, and return the state after it."""
        number, repair = len(state.attempts) + 1, state.next_repair
        if repair:
            self._log.announce(f"attempt {number}: {repair.description}")
        else:
            self._log.note(f"attempt {number}")
        started = time.monotonic()
        if not state.attempts:
            self._follow_debian()
        try:
            result = self._until_satisfied(state)
        except MissingDeb:
            # Mirrors drop old versions, so the package lists may have gone stale.
            if not self._context.debian.update(self._session.target.suite):
                raise
            result = self._until_satisfied(state)
        if isinstance(result, Needs):
            return result
        state, attempt, evidence = result
        self._log.note(f"attempt {number} ended: {attempt.verdict.detail or 'built'}")
        attempt = attempt.replace(repair=repair, seconds=time.monotonic() - started)
        try:
            attempt, repair = self._look_up(attempt, evidence, number)
        except UpstreamError as error:
            if not any(made.record for made in (*state.attempts, attempt)):
                raise
            self._log.announce(f"keeping the wheel, as no repair can be looked up: {error.message}")
            repair = None
        return state.replace(attempts=(*state.attempts, attempt), next_repair=repair)

    def _follow_debian(self) -> None:
        """Take up Debian's latest updates, or say why this build does without them."""
        debian, suite = self._context.debian, self._session.target.suite
        if problem := debian.refresh(suite) or debian.lacks_security_updates(suite):
            self._log.announce(problem)

    def _look_up(
        self, attempt: Attempt, evidence: Evidence, number: int
    ) -> tuple[Attempt, Repair | None]:
        """Choose the repair to try next. With none left, settle the attempt's verdict."""
        with self._log.phase("look up"):
            may_repair = number <= self._context.settings.repairs
            if may_repair and (repair := self._repairer.propose(attempt, evidence)):
                return attempt, repair
            settled = attempt.replace(verdict=self._repairer.reconsider(attempt, evidence))
            return settled, self._repairer.last_resort(settled, evidence)

    def _until_satisfied(self, state: Checkpoint) -> tuple[Checkpoint, Attempt, Evidence] | Needs:
        """Plan and compile, again each time that the backend asks for more requirements."""
        for _ in range(MAX_ROUNDS):
            lock = None
            try:
                with self._log.phase("resolve"):
                    plan = self._planner.plan(self._source, self._recipe, state)
                if isinstance(plan, Needs):
                    return plan.replace(checkpoint=state)
                lock = plan
                if lock.is_private:
                    self._log.mark_private("a source that needs a login")
                lock = with_cargo_locks(self._session, lock, self._source.contents)
                compilation = self._compile(lock, state)
            except Refusal as refusal:
                return state, Attempt(verdict=Verdict.of(refusal), lock=lock), Evidence()
            if not compilation.unmet:
                return state, *self._judge(lock, compilation)
            state = state.replace(asked=tuple(dict.fromkeys(state.asked + compilation.unmet)))
            self._log.note(f"the backend asks for {', '.join(state.asked)}")
        detail = f"Its backend still asked for new requirements after {MAX_ROUNDS} rounds."
        verdict = Verdict.of(Refusal(Cause.MISSING_BUILD_DEPENDENCY, detail))
        return state, Attempt(verdict=verdict), Evidence()

    def _compile(self, lock: Lock, state: Checkpoint) -> Compilation:
        asked = state.asked
        used = ", ".join(f"{wheel.name} {wheel.version}" for wheel in lock.wheels) or "none"
        self._log.note(f"build requirements as of {lock.as_of or 'today (undated)'}: {used}")
        return compile_sdist(
            self._session,
            lock,
            self._source.contents,
            is_met=lambda lines: satisfies(lock, [one for one in lines if one not in asked]),
            product=self._product,
            only_compilers=state.only_compilers,
            share_compiles=True,
        )

    def _judge(self, lock: Lock, compilation: Compilation) -> tuple[Attempt, Evidence]:
        if compilation.exit.status:
            verdict, findings = diagnose_failure(self._session, compilation)
            attempt = Attempt(verdict=verdict, lock=lock)
        elif self._product != "wheel":
            files.link(compilation.path, self._output)
            attempt, findings = Attempt(verdict=Verdict(status=Status.BUILT), lock=lock), ()
        else:
            attempt, findings = self._finish(lock, compilation)
        native = compilation.native
        return attempt, Evidence(
            findings,
            compilation.jobs,
            native=bool(native.debs or lock.cross_rust),
            beyond_compilers=native.beyond_compilers or bool(lock.cross_rust),
        )

    def _finish(self, lock: Lock, compilation: Compilation) -> tuple[Attempt, tuple[Finding, ...]]:
        """Normalise and test the wheel of a build that succeeded."""
        try:
            wheel = normalise(self._session, lock, self._source.contents, compilation)
        except Refusal as refusal:
            return Attempt(verdict=Verdict.of(refusal), lock=lock), ()
        scan = scan_log(self._log.path, compilation.log_start)
        dropped = dropped_extension(scan.findings, has_compiled=bool(wheel.contents.binaries))
        test_start = self._log.position
        self._context.cache.add(wheel.path)
        try:
            record = self._tester.import_test(wheel.record)
        except Refusal as refusal:
            findings = scan_log(self._log.path, test_start).findings
            linking = tuple(finding for finding in findings if finding.rule.after_import)
            failed = refusal.sha256 if isinstance(refusal, WheelFailed) else None
            attempt = Attempt(verdict=Verdict.of(refusal), lock=lock, failed_sha256=failed)
            return attempt, linking + dropped
        with contextlib.suppress(UpstreamError):  # a failed look-up never loses a good wheel
            contents = self._context.debian.contents(lock.target.suite)
            omitted = omission_warnings(scan.omissions, lock, contents)
            record = record.replace(warnings=(*omitted, *record.warnings))
        lost = dropped[0].verdict.detail if dropped else None
        verdict = Verdict(status=Status.BUILT)
        return Attempt(verdict=verdict, lock=lock, record=record, lost_extension=lost), dropped


def best_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """Choose the attempt to publish, with its record completed, or else the failure to report."""
    made = [(attempt, attempt.record) for attempt in attempts if attempt.record]
    if not made:
        return _telling_failure(attempts)
    best, record = max(made, key=lambda pair: (not pair[0].lost_extension, len(pair[1].sections)))
    if len(attempts) == 1 and not best.lost_extension:
        return best  # this leaves a record from an earlier job as it is
    leading_to_it = attempts[: attempts.index(best) + 1]
    repairs = tuple(attempt.repair.description for attempt in leading_to_it if attempt.repair)
    warnings = record.warnings
    if best.lost_extension:
        # The repairs may have got past this attempt's reason, to one that none could mend.
        reason = made[-1][0].lost_extension or best.lost_extension
        warning = f"A compiled extension was left out of this wheel. {reason}"
        warnings = (warning, *warnings)
    return best.replace(record=record.replace(repairs=repairs, warnings=warnings))


def _telling_failure(attempts: Sequence[Attempt]) -> Attempt:
    """The last failure, unless it only shows that a guess at a repair was wrong."""
    if verdict := first_cause(attempts):
        return attempts[-1].replace(verdict=verdict)
    if attempts[-1].verdict.status != Status.BUILT:
        for before, attempt in itertools.pairwise(attempts):
            repair = attempt.repair
            unresolvable = repair and repair.recipe.constraints and attempt.lock is None
            if unresolvable or (repair and repair.speculative):
                return before
    return attempts[-1]
