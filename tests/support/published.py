"""Results made without a container, for testing and measuring what comes after a build."""

import hashlib
import json

from packaging.utils import parse_wheel_filename

from builder import files
from builder.model.artifacts import Artifact
from builder.model.base import now
from builder.model.checkpoint import AttemptSummary
from builder.model.job import Job, Outcome
from builder.model.lock import Lock
from builder.model.recipe import Recipe
from builder.model.record import Provenance, Record
from builder.model.target import shipped_targets
from builder.model.verdict import Verdict
from builder.wheels.audit import audit
from tests.support import packages


def lock_of(name, version="1.0", target="trixie", sha256=None, private=False):
    release = {"name": name, "version": version}
    sdist = Artifact(**release, filename="sdist.tar.gz", sha256=sha256 or "0" * 64, private=private)
    return Lock(
        target=shipped_targets()[target],
        sdist=sdist,
        epoch=0,
        as_of=None,
        layers=((), ()),
        wheels=(),
        recipe=Recipe(),
        environment={},
    )


def record_for(lock, filename="a.whl", digest="0" * 64):
    return Record(
        name=lock.sdist.name,
        version=lock.sdist.version,
        target=lock.target.name,
        filename=filename,
        sha256=digest,
        untagged_filename=filename,
        untagged_sha256=digest,
        lock=lock,
        apt_build=(),
        apt_runtime=(),
        files={},
        sections={},
        imports=(),
        built=Provenance(at=now(), builder="0", host="test", qemu=None, native_tools=(), jobs=1),
    )


def outcome_for(job, package, path, apt=(), private=False):
    filename, data = package
    files.write(path, data)
    lock = lock_of(job.name, job.version, job.target, job.sdist_sha256, private)
    contents = audit(path, filename, job.name, job.version, lock.target, may_be_empty=False)
    record = record_for(lock, filename, files.sha256(path))
    record = record.replace(apt_runtime=tuple(apt), files=contents.files)
    verdict = Verdict(status="built")
    return Outcome(
        job=job,
        verdict=verdict,
        lock=lock,
        record=record,
        attempts=(AttemptSummary(verdict=verdict, seconds=1),),
    )


def claim(services, job, log="a line of log\n"):
    job_id = services.store.queue.add(job)
    claimed = services.store.queue.claim(services.process.id, [job.target], [job_id])
    files.write(services.store.root / claimed.log, log)
    return claimed


def job_of(services, name, version, target, source, private):
    """A `private` source is kept, as `builder build` keeps a local sdist."""
    job = Job(name=name, version=version, target=target)
    if private:
        path = services.cache.put([source[1]], {}, "")
        services.store.inputs.keep({path.name: lambda: path})
        own = {"name": name, "version": version, "filename": source[0], "sha256": path.name}
        return job.replace(sdist=Artifact(**own, private=True))
    return job.replace(upstream_sha256=hashlib.sha256(source[1]).hexdigest()) if source else job


def publish(services, package, target="trixie", apt=(), source=None, private=False, **options):
    """Publish a wheel, as if built from `source`: an sdist's (file name, bytes)."""
    package = packages.wheel(package) if isinstance(package, str) else package
    name, version, _, _ = parse_wheel_filename(package[0])
    job = job_of(services, name, str(version), target, source, private)
    with services.process.scratch() as scratch:
        outcome = outcome_for(job, package, scratch / "wheel", apt, private)
        return services.coordinator.settle(
            claim(services, job, **options), outcome, scratch / "wheel"
        )


def fail(services, name, cause, status="failed", log="it failed\n", source=None, **verdict):
    """With a `source`, it is a private build of that sdist."""
    job = job_of(services, name, "1.0", "trixie", source, private=bool(source))
    outcome = Outcome(job=job, verdict=Verdict(status=status, cause=cause, **verdict))
    return services.coordinator.settle(
        claim(services, job, log), outcome, services.store.root / "none"
    )


def listed(builder, name="a", tree="index", target="trixie"):
    return json.loads((builder.data / f"{tree}/{target}/simple/{name}/index.json").read_text())[
        "files"
    ]


def damage(path, data=None):
    """Change a file in place, and so in each of its hard links. By default, cut it short."""
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:100] if data is None else data)
