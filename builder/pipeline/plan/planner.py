"""From an sdist and a recipe to a lock."""

from collections.abc import Iterator
from dataclasses import dataclass

from builder.errors import HashMismatch, NotFound, Refusal
from builder.model import Acceleration, Cause, Download, Lessons, Needs, Recipe
from builder.model.lock import Layers, Lock, LockedDownload
from builder.model.procedure import CURRENT_PROCEDURE
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.build_requirements import FROM_DEBIAN, BuildRequirements
from builder.pipeline.plan.crates import Crates
from builder.pipeline.plan.source import Source
from builder.resolve.sdist import Sdist
from builder.sandbox import Targets
from builder.sandbox.toolchains.rust import environment_for, resolve_cross_rust
from builder.threads import in_parallel

RUST_BACKENDS = {"maturin", "setuptools-rust"}
ENVIRONMENT = {
    "HOME": "/tmp/build/home",
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
    "PATH": "/tmp/build/bin:/env/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_INDEX": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "TZ": "UTC",
    "USER": "nobody",
}


@dataclass(frozen=True)
class Planner:
    """Makes the locks of one job."""

    requirements: BuildRequirements
    crates: Crates
    targets: Targets
    inputs: Inputs
    log: BuildLog
    strip: bool

    def follow_debian(self) -> None:
        """Take up Debian's latest updates, or say why this build does without them."""
        debian, target = self.inputs.debian, self.inputs.target
        if problem := debian.refresh(target) or debian.lacks_security_updates(target):
            self.log.announce(problem)

    def update_debian(self) -> bool:
        """Fetch Debian's lists anew. Returns whether the next lock may differ for that."""
        return self.inputs.debian.update(self.inputs.target)

    def plan(self, source: Source, recipe: Recipe, lessons: Lessons) -> Lock | Needs:
        """Lock every input of the next attempt, or name what to build first. Raises Refusal."""
        target, contents = self.inputs.target, source.contents
        required = self.requirements.lock(source, recipe, lessons.asked)
        if isinstance(required, Needs):
            return required

        apt = sorted({*recipe.apt, *required.programs, *implied_packages(contents, recipe)})
        has_cargo = any(path.rpartition("/")[2] == "Cargo.toml" for path in contents.paths)
        rust = recipe.rust or (has_cargo and any(w.name in RUST_BACKENDS for w in required.wheels))
        may_cross = rust and recipe.accel and lessons.acceleration == Acceleration.FULL
        cross_rust = resolve_cross_rust(self.inputs.debian, target) if may_cross else ()
        # The target's own Rust has a layer to itself, which every project that needs it shares.
        own_rust = target.rust_packages if rust and not cross_rust else ()
        package_sets = filter(None, [target.build_packages, own_rust, [*apt, *required.libraries]])
        environment = ENVIRONMENT | target.architecture.environment
        environment["SOURCE_DATE_EPOCH"] = str(contents.epoch)
        if rust:
            environment |= environment_for(target, apt)
        # Asked first, so that whatever needs no login is fetched without one.
        logins = in_parallel(self.inputs.sources.needs_login, recipe.sources)
        layers = Layers.of(self.targets.layers(target, *package_sets))
        archive = self.inputs.debian.archive(target)
        is_private = any(logins) or any(
            archive.is_private(deb) for one in layers.all for deb in one
        )
        lock = Lock(
            procedure=CURRENT_PROCEDURE,
            target=target,
            sdist=source.artifact,
            epoch=contents.epoch,
            as_of=required.as_of,
            layers=layers,
            wheels=required.wheels,
            sources=tuple(in_parallel(self._locked_source, recipe.sources)),
            cross_rust=cross_rust,
            recipe=recipe.replace(apt=tuple(apt), rust=rust, private=recipe.private or is_private),
            environment=environment | recipe.environment,
            strip=self.strip,
        )
        if lock.is_private:
            self.log.mark_private("a source that needs a login, or a private apt repository")
        return self.crates.add_to(lock, contents) if rust else lock

    def _locked_source(self, source: Download) -> LockedDownload:
        """Put one of the recipe's sources in the cache, and describe it for the lock."""
        try:
            if source.sha256:
                locked = LockedDownload(**source.model_dump())
                self.inputs.source(locked)  # a kept copy will do
                return locked
            path = self.inputs.sources.fetch(source)
        except (NotFound, HashMismatch) as error:
            if source.from_sdist:
                remedy = "Allow its host in source_hosts, or list it under `sources` in a recipe."
                raise Refusal(Cause.NEEDS_NETWORK, error.message, remedy) from None
            raise Refusal(
                Cause.BAD_RECIPE, error.message, "Correct the recipe's `sources`."
            ) from None
        return LockedDownload(**source.replace(sha256=path.name).model_dump())


def implied_packages(contents: Sdist, recipe: Recipe) -> Iterator[str]:
    """Name the Debian packages that a build needs and does not ask for."""
    # With this condition, scikit-build-core builds a pure wheel unless CMake is there already.
    if "system-cmake" in (contents.pyproject or ""):
        yield FROM_DEBIAN["cmake"]
    if any(source.git for source in recipe.sources):
        yield "git"
    if recipe.has_proxy:
        yield "openssl"
