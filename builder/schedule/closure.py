"""Everything that some requirements need at run time, and where each piece would come from."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from builder import files
from builder.model import Outcome, Verdict
from builder.pipeline.job import Workspace, run_job
from builder.pipeline.plan import Built, BuiltWheel, job_for
from builder.pipeline.workshop import Workshop
from builder.resolve import metadata
from builder.resolve.metadata import Metadata
from builder.resolve.provider import Candidate, Need, Provider, Unresolvable
from builder.upstream.pages import File


@dataclass(frozen=True)
class Item:
    file: File
    chain: tuple[str, ...]
    action: str  # download, reuse, build or impossible
    verdict: Verdict | None = None  # why its build failed
    known: bool = True  # whether its own requirements are


@dataclass(frozen=True)
class Closure:
    items: list[Item]
    problems: list[Unresolvable]


class Resolver:
    def __init__(
        self,
        workshop: Workshop,
        built: Built,
        target: str,
        ask_sandbox: Callable[[File], Metadata | None] = lambda file: None,
        *,
        with_deps: bool = True,
    ) -> None:
        self.with_deps = with_deps
        self.workshop, self.built, self.ask_sandbox = workshop, built, ask_sandbox
        self.target = workshop.target(target)

    def resolve(self, roots: Sequence[Need], constraints: Sequence[Need] = ()) -> Closure:
        """Lines that cannot be satisfied are set aside, so that the others still can be."""
        provider = Provider(
            self.workshop.upstream, self.target, self._metadata, constraints=constraints
        )
        remaining, problems = list(roots), list[Unresolvable]()
        while True:
            try:
                chosen = provider.resolve(remaining)
                return Closure([self._item(provider, one) for one in chosen], problems)
            except Unresolvable as problem:
                problems.append(problem)
                origins = {need.chain[0] for need in problem.needs if need.chain}
                others = [need for need in remaining if need.chain[0] not in origins]
                remaining = others if len(others) < len(remaining) else []

    def _ours(self, file: File) -> BuiltWheel | Verdict | None:
        digest = file.hashes.get("sha256")
        return self.built.lookup(self.target.name, file.name, str(file.version), digest)

    def _metadata(self, file: File) -> Metadata:
        if not self.with_deps:
            return Metadata()
        ours = self._ours(file) if file.is_sdist else None
        if isinstance(ours, BuiltWheel):
            return metadata.parse(metadata.wheel_metadata(ours.path))
        stated = metadata.of_file(self.workshop.upstream, file)
        if stated.reliable or ours:  # for one that failed, its word is all there will be
            return stated
        # Until it is built, assume nothing: a guess could rule out the right answer.
        return self.ask_sandbox(file) or Metadata((), stated.requires_python, False)

    def _item(self, provider: Provider, candidate: Candidate) -> Item:
        assert candidate.file and candidate.need
        file, chain = candidate.file, candidate.need.chain
        if not file.is_sdist:
            return Item(file, chain, "download")
        ours = self._ours(file)
        if isinstance(ours, Verdict):
            return Item(file, chain, "impossible", ours)
        found = provider.metadata(file)
        return Item(file, chain, "reuse" if ours else "build", known=bool(found and found.reliable))


def sandbox_metadata(
    workshop: Workshop, built: Built, target: str, file: File, progress: Callable[[str], None]
) -> Metadata | None:
    """Ask the sdist's backend, without building it. None if even that needs a build first."""
    job = job_for(file, target)
    key = files.key_of(
        file.hashes, workshop.target(target).key, workshop.recipes.for_job(job)[0].key
    )
    saved = workshop.cache.root / "pages" / key
    if not (file.hashes and saved.exists()):
        with workshop.owner.scratch() as scratch:
            workspace = Workspace(scratch / "log", scratch / "METADATA", progress)
            result = run_job(job, workshop, built, workspace, metadata_only=True)
            if not isinstance(result, Outcome) or result.verdict.status != "built":
                return None
            files.link(workspace.wheel, saved)
    with contextlib.suppress(FileNotFoundError), saved.open("rb") as stream:
        return metadata.parse(stream.read(metadata.MAX_METADATA))
    return None
