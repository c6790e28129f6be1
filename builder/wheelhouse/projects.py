"""Makes an sdist of each folder or git revision that was asked for, in the sandbox."""

import contextlib
import dataclasses
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder import files
from builder.errors import BuilderError, MachineError, Refusal, UsageError
from builder.jobs.request import BuildRequest
from builder.jobs.services import Services
from builder.keys import key_of
from builder.model.causes import Cause, Status
from builder.model.inputs import Artifact
from builder.model.job import Job, Needs, Verdict
from builder.model.result import Result
from builder.model.target import Target
from builder.pipeline.job import Workspace, run_job
from builder.pipeline.source import Source
from builder.resolve import metadata, own_projects, sdist
from builder.resolve.formats import project_tables, tool_sources
from builder.resolve.lines import GitRevision, Line, OwnProject, Requirements
from builder.resolve.sources import indexes_for
from builder.store.built import BuiltSoFar
from builder.text import redact
from builder.upstream.clone import clone
from builder.upstream.pages import File
from builder.wheelhouse.checkout import TOP, Checkout

MAX_ROUNDS = 20  # of building what the backend needs


class NoSdist(BuilderError):
    """A project's sdist could not be made. Nothing else is built, lest a namesake stand in."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.detail or "")
        self.result = result


class SdistMaker:
    def __init__(
        self,
        services: Services,
        request: BuildRequest,
        listed: Requirements,
        warn: Callable[[str], None],
    ) -> None:
        self._services, self._context = services, services.context
        self._request, self._listed, self._warn = request, listed, warn
        self._made: dict[Path | GitRevision, File] = {}

    def lines(self) -> list[Line]:
        """Give the index the sdist of each project that a target wants, and a line to build it."""
        context, lines = self._context, []
        # One that another needs comes first, since it may be that one's build backend.
        projects = self._listed.projects
        supplied = [project for project in reversed(projects) if project.only_if_needed]
        for project in (*supplied, *(one for one in projects if not one.only_if_needed)):
            targets = map(context.targets.get, context.settings.targets)
            if target := next(filter(project.condition, targets), None):
                file = self._sdist(project, target)
                self._check_lock(project, file, target)
                spec = Requirement(f"{file.name}[{','.join(project.extras)}]=={file.version}")
                line = Line(spec, project.origin, condition=project.condition)
                if not project.only_if_needed:
                    lines.append(dataclasses.replace(line, locked=project.lock is not None))
        self._bar_namesakes()
        return lines

    def _check_lock(self, project: OwnProject, file: File, target: Target) -> None:
        """Hold a folder's lock against its sdist, which also has what only its backend knows."""
        if project.lock and isinstance(project.place, Path):
            with contextlib.suppress(Refusal):  # its build will say what is wrong with it
                stated = metadata.of_file(file, self._context.index, self._context.cache).requires
                required = (one.name for one in stated if target.applies(one.marker))
                project.lock.check_requirements(file.name, required)

    def _bar_namesakes(self) -> None:
        """Keep from upstream what an sdist or a git revision wants from a source of its own."""
        context, listed = self._context, self._listed
        for file in context.index.local:
            with contextlib.suppress(Refusal):
                whole = sdist.inspect(context.index.download(file), context.settings.limits.disk)
                listed.barred.update(tool_sources.unfollowed(whole.tables))

    def _sdist(self, project: OwnProject, target: Target) -> File:
        context, place = self._context, project.place
        if place not in self._made:
            with context.process.scratch() as scratch:
                if isinstance(place, GitRevision):
                    path = self._from_git(project, place, target, scratch)
                else:
                    path = self._from_folder(project, place, target, scratch)
            file = sdist.local_file(path, context.cache, context.settings.limits.disk)
            if file not in context.index.local:
                if any(other.name == file.name for other in context.index.local):
                    detail = f"{file.name} is given twice, the second time by {project.origin}."
                    raise UsageError(detail, "Give one folder, address or sdist for each project.")
                context.index.add_local(file)
            self._made[place] = file
        file = self._made[place]
        if project.name not in (None, file.name):
            detail = f"{project.origin} asks for {project.name}, and that project is {file.name}."
            raise UsageError(detail, "Correct the name or the place.")
        return file

    def _from_git(
        self, project: OwnProject, place: GitRevision, target: Target, scratch: Path
    ) -> Path:
        context, folder = self._context, files.make_dirs(scratch / "clone")

        def make() -> Path:
            self._services.observer.show(target.name, f"cloning {redact(place.url)}")
            clone(place.url, place.revision, folder, context.settings, context.sources.allows)
            inner = (folder / place.subdirectory).resolve()
            if not (inner.is_relative_to(folder.resolve()) and own_projects.is_project(inner)):
                raise UsageError(
                    f"{redact(place.url)} has neither a pyproject.toml nor a setup.py there.",
                    "Add #subdirectory=FOLDER to its address.",
                )
            return self._from_folder(project, inner, target, scratch)

        if re.fullmatch("[0-9a-f]{40}", place.revision or ""):  # it cannot move, so ask no server
            return self._remembered(key_of(dataclasses.astuple(place), target.key), make)
        return make()

    def _from_folder(
        self, project: OwnProject, folder: Path, target: Target, scratch: Path
    ) -> Path:
        if not own_projects.is_project(folder):
            detail = f"{project.origin}: {folder} has neither a pyproject.toml nor a setup.py."
            raise UsageError(detail, "Check the path.")
        checkout = Checkout(folder, scratch, self._context.settings)
        for line in checkout.left_out:
            self._warn(line)
        described = folder / "pyproject.toml"
        tables = files.read_toml(described) if described.is_file() else {}
        history = checkout.commit is not None and _may_ask_git(tables)
        job = self._job(_name_of(project, tables, folder), target, history)

        def make() -> Path:
            checkout.pack(scratch / "checkout.tar", history=history)
            return self._run(job, checkout, scratch)

        path = self._remembered(key_of(checkout.key, target.key, job.key), make)
        if history and checkout.lacks_tags:
            _refuse_guessed_version(checkout, tables, path, self._context.settings.limits.disk)
        return path

    def _remembered(self, key: str, make: Callable[[], Path]) -> Path:
        """Find the sdist that was made for this key, so that a repeat run needs no Docker."""
        cache = self._context.cache
        path = cache.find_by_key(f"sdist-{key}")
        if path is None:
            path = make()
            cache.remember(f"sdist-{key}", path.name.encode())
        return path

    def _job(self, name: str, target: Target, history: bool) -> Job:
        """Take from the recipe what the backend needs to run. The wheel's job changes the files."""
        index = self._context.index
        indexes = index.following(indexes_for(self._listed, index, [target])).indexes
        job = Job(name=name, version="0", target=target.name, indexes=indexes)
        recipe, limits = self._context.recipes.for_job(job)
        apt = (*recipe.apt, "git") if history else recipe.apt
        recipe = recipe.replace(apt=apt, patches=(), sources=(), before_build=(), cythonize=False)
        return job.replace(recipe=recipe, limits=limits)

    def _run(self, job: Job, checkout: Checkout, scratch: Path) -> Path:
        context, observer = self._context, self._services.observer
        log = context.settings.data_dir / "logs" / job.target / job.name / "sdist.log"
        files.remove(log)
        title, job = f"{job.name}'s sdist ({job.target})", job.replace(accel=context.settings.accel)
        packed = context.cache.add(scratch / "checkout.tar")
        built = BuiltSoFar(self._services.store, since=time.time(), attended=True)
        try:
            workspace = Workspace(
                log,
                scratch / "sdist.tar.gz",
                lambda text: observer.show(title, text),
                product="sdist",
                source=_source(job, checkout, packed, context.settings.limits.disk),
            )
            verdict = self._until_done(job, built, workspace)
        except (Refusal, MachineError) as error:
            verdict = Verdict.of(error)
        finally:
            observer.hide(title)
            context.cache.forget(packed.name)
        if verdict.status != Status.BUILT:
            verdict = verdict.replace(detail=f"Its sdist could not be made. {verdict.detail}")
            result = Result.without_build(job.name, None, job.target, verdict)
            raise NoSdist(result.replace(log=log if log.exists() else None))
        return context.cache.add(workspace.output)

    def _until_done(self, job: Job, built: BuiltSoFar, workspace: Workspace) -> Verdict:
        for _ in range(MAX_ROUNDS):
            result = run_job(job, self._context, built, workspace)
            if not isinstance(result, Needs):
                return result.verdict
            self._request.build(result.jobs)
            job = job.replace(checkpoint=result.checkpoint)
        detail = f"Its backend still needed builds after {MAX_ROUNDS} rounds."
        raise Refusal(Cause.DEPENDENCY_CYCLE, detail)


def _may_ask_git(tables: dict[str, Any]) -> bool:
    """Whether a backend may want git, which costs an image layer, for the version or the files."""
    project = tables.get("project")
    is_stated = isinstance(project, dict) and "version" in project
    return not is_stated or _has_git_plugin(tables)


def _has_git_plugin(tables: dict[str, Any]) -> bool:
    return bool(re.search("scm|vcs|git", str(tables.get("build-system")), re.I))


def _refuse_guessed_version(
    checkout: Checkout, tables: dict[str, Any], path: Path, max_size: int
) -> None:
    """Refuse the version that a backend makes up when the history ends before any tag."""
    name, version = sdist.identify(path, max_size)
    is_stated = "version" in tables.get("project", {})
    names_commit = (checkout.commit or "")[:7] in (version.local or "")
    if names_commit or (version.is_devrelease and _has_git_plugin(tables) and not is_stated):
        raise UsageError(
            f"{checkout.root} is a shallow clone with no tag, so {name} would be {version}.",
            "Run `git fetch --unshallow --tags`; in GitHub Actions, set `fetch-depth: 0`.",
        )


def _name_of(project: OwnProject, tables: dict[str, Any], folder: Path) -> str:
    """Guess a project's name, for its recipe and its log. Only the sdist will tell for sure."""
    name = project.name or project_tables.name_in(tables)
    if not name and isinstance(project.place, GitRevision):
        name = Path(project.place.subdirectory or project.place.url).stem
    words = re.findall(r"[a-z0-9]+", canonicalize_name(str(name or folder.name)))
    return "-".join(words)[:100] or "project"


def _source(job: Job, checkout: Checkout, packed: Path, max_size: int) -> Source:
    """Describe a packed checkout as if the project's folder in it were an unpacked sdist."""
    whole, prefix = sdist.inspect(packed, max_size), f"{checkout.inner}/".lstrip("/")
    described = checkout.root / checkout.inner / "pyproject.toml"
    contents = dataclasses.replace(
        whole,
        top=f"{TOP}/{prefix}",
        paths=frozenset(one.removeprefix(prefix) for one in whole.paths if one.startswith(prefix)),
        pyproject=files.read_text(described) if described.is_file() else None,
    )
    artifact = Artifact(
        name=job.name, version=job.version, filename="checkout.tar", sha256=packed.name
    )
    return Source(artifact, contents, contents.date)
