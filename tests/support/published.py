"""Results made without a container, for testing and measuring what comes after a build."""

from packaging.utils import parse_wheel_filename

from builder import files, targets
from builder.model import (
    Artifact,
    Attempt,
    Job,
    Lock,
    Outcome,
    Provenance,
    Recipe,
    Record,
    Verdict,
    now,
)
from builder.wheels.audit import audit
from tests.support import packages


def outcome_for(job, package, path, apt=(), private=False):
    filename, data = package
    files.write(path, data)
    target, digest = targets.shipped()[job.target], files.sha256(path)
    release = {"name": job.name, "version": job.version}
    sdist = Artifact(**release, filename="sdist.tar.gz", sha256="0" * 64, private=private)
    lock = Lock(
        target=target,
        sdist=sdist,
        epoch=0,
        as_of=None,
        layers=((), ()),
        wheels=(),
        recipe=Recipe(),
        environment={},
    )
    record = Record(
        **release,
        target=job.target,
        filename=filename,
        sha256=digest,
        untagged_filename=filename,
        untagged_sha256=digest,
        lock=lock,
        apt_build=(),
        apt_runtime=apt,
        files=audit(path, filename, job.name, job.version, target, may_be_empty=False).files,
        sections={},
        imports=(),
        built=Provenance(at=now(), builder="0", host="test", qemu=None, native_tools=(), jobs=1),
    )
    verdict = Verdict(status="built")
    return Outcome(
        job=job,
        verdict=verdict,
        lock=lock,
        record=record,
        attempts=(Attempt(verdict=verdict, seconds=1),),
    )


def claim(coordinator, job, log="a line of log\n"):
    job_id = coordinator.queue.add(job)
    claimed = coordinator.queue.claim(coordinator.workshop.owner.id, [job.target], [job_id])
    files.write(coordinator.store.root / claimed.log, log)
    return claimed


def publish(coordinator, package, target="bookworm", apt=(), **options):
    package = packages.wheel(package) if isinstance(package, str) else package
    name, version, _, _ = parse_wheel_filename(package[0])
    job = Job(name=name, version=str(version), target=target)
    with coordinator.workshop.owner.scratch() as scratch:
        outcome = outcome_for(job, package, scratch / "wheel", apt)
        return coordinator.settle(claim(coordinator, job, **options), outcome, scratch / "wheel")


def fail(coordinator, name, cause, status="failed", log="it failed\n", **verdict):
    job = Job(name=name, version="1.0", target="bookworm")
    outcome = Outcome(job=job, verdict=Verdict(status=status, cause=cause, **verdict))
    return coordinator.settle(
        claim(coordinator, job, log), outcome, coordinator.store.root / "none"
    )
