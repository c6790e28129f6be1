"""What a build tried to download, and whether the host may fetch that without being asked."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from builder.diagnose.rules import Finding
from builder.model import Cause, Download, Lock, Recipe, Repair, Verdict
from builder.resolve.sdist import Sdist
from builder.resolve.sdist_downloads import Group, pinned_groups


class Downloads:
    def __init__(self, sdist: Sdist, allows: Callable[[str], bool]) -> None:
        """`allows` says whether the operator lets an sdist send the host to an address."""
        self._sdist, self._allows = sdist, allows

    def wanted(self, findings: Sequence[Finding], lock: Lock) -> Group:
        """List the downloads in a log that the lock lacks, with any hashes that the sdist gives."""
        tried = list(_tried(findings))
        if not tried:
            return ()
        places = {one.place for one in tried}
        cargo_locks = (*self._sdist.cargo_locks, *lock.cargo_locks.values())
        groups = pinned_groups(self._sdist.wraps, cargo_locks if lock.recipe.rust else ())
        pinned = [one for group in groups if places & {pin.place for pin in group} for one in group]
        present = {(one.place, commit) for one in lock.sources for commit in (one.commit, None)}
        missing = (one for one in pinned or tried if (one.place, one.commit) not in present)
        return tuple(dict.fromkeys(missing))

    def repairs(
        self, verdict: Verdict, findings: Sequence[Finding], lock: Lock
    ) -> Iterator[Repair]:
        wanted = self.wanted(findings, lock)
        if wanted and all(one.is_pinned and self._allows(one.address) for one in wanted):
            sources = tuple(one.replace(from_sdist=True) for one in wanted)
            description = "fetch " + ", ".join(one.address for one in wanted)
            yield Repair(description=description, recipe=Recipe(sources=sources))
        elif not wanted and verdict.cause == Cause.NEEDS_NETWORK and not lock.recipe.has_proxy:
            yield Repair(description="find out what it downloads", recipe=Recipe(proxy=True))

    def explained(self, verdict: Verdict, findings: Sequence[Finding], lock: Lock) -> Verdict:
        """Put the addresses in the verdict on a build that failed for want of them."""
        wanted = self.wanted(findings, lock)
        if not wanted:
            return verdict
        addresses = ", ".join(one.address for one in wanted[:5]) + (", ..." if wanted[5:] else "")
        return verdict.replace(
            detail=f"The build tries to download {addresses}, and the sandbox has no network.",
            remedy=f"`builder explain {lock.sdist.name} --recipe` writes a recipe to supply it.",
            downloads=wanted,
        )


def _tried(findings: Sequence[Finding]) -> Iterator[Download]:
    for finding in findings:
        if key := finding.rule.download:
            address = (finding.subject or "").rstrip("/") if key == "git" else finding.subject
            with contextlib.suppress(ValueError):  # the log is the package's own text
                yield Download.model_validate({key: address})
