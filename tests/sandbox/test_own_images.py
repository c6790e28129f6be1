import contextlib
import re
from pathlib import Path

import docker
import pytest

from builder import config
from builder.cli.image_targets import target_name, with_image_targets
from builder.errors import UsageError
from builder.pipeline.build_services import BuildServices
from tests.support.packages import c_sdist, wheel
from tests.support.registry import Registry, exported, root_of
from tests.support.running import image_of, on_board, record_of, remove_images

# Python in /usr/local, and a libc that is newer than any suite's, as in python:slim.
LIKE_OFFICIAL = """
    mkdir -p /usr/local/bin /usr/local/lib /usr/local/include
    mv /usr/bin/python3.13 /usr/local/bin/ && ln -s python3.13 /usr/local/bin/python3
    cp -aL /usr/lib/python3.13 /usr/local/lib/ && rm /usr/bin/python3
    rm -r /usr/local/lib/python3.13/json/__pycache__
    sed -i '/^Package: libc\\(6\\|-bin\\)$/,/^$/ s/^Version: .*/&+security1/' /var/lib/dpkg/status
"""


@pytest.fixture
def registry(tmp_path):
    with contextlib.closing(Registry(tmp_path)) as served:
        yield served


def targets(images=(), pythons=(), named=None, platforms=(), **flags):
    settings = config.load(None, {"targets": named, **flags}, {})
    settings = with_image_targets(settings, images, pythons, platforms, named=bool(named))
    return {
        name: settings.target[name].image if name in settings.target else None
        for name in settings.targets
    }


def test_the_flags_name_targets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert targets(pythons=["3.13"]) == {"trixie": None}
    assert targets(pythons=["3.11"], named="bookworm,trixie") == {
        "bookworm": None,
        "python-3.11-slim-trixie": "python:3.11-slim-trixie",
    }
    assert targets(pythons=["3.12"], named="trixie,trixie-arm64") == {
        "python-3.12-slim-trixie": "python:3.12-slim-trixie",
        "python-3.12-slim-trixie-arm64": "python:3.12-slim-trixie",
    }
    both = targets(["base:1"], platforms=["linux/arm/v7,linux/arm64/v8"])
    assert list(both) == ["base-1", "base-1-arm64"]
    for bad in ({"platforms": ["linux/arm64"]}, {"images": ["a"], "platforms": ["linux/amd64"]}):
        with pytest.raises(UsageError, match="platform"):
            targets(**bad)
    assert targets(["base"]) == {"base-latest": "base"}
    assert list(targets(["base:1"], named="bookworm")) == ["bookworm", "base-1"]
    ours = targets(pythons=["3.12"], python_image="mirror.example.org/py:{python}-{suite}")
    assert list(ours.values()) == ["mirror.example.org/py:3.12-trixie"]
    for bad in ({"pythons": ["3.12.1"]}, {"pythons": ["3.8"]}, {"images": ["-a b"]}):
        with pytest.raises(UsageError, match=r"--python|--image"):
            targets(**bad)


def test_different_images_are_different_targets():
    images = ["a/x:1", "b/x:1", "x:1", "x:A", "x:a", f"x@sha256:{'0' * 64}", "x:" + "1" * 128]
    names = {target_name(image) for image in images}
    assert len(names) == len(images)
    assert config.Settings(target={name: {"image": "x"} for name in names})


@pytest.fixture
def reference(builder, registry):
    """Names an image in the registry, of which Docker has the amd64 one, as after `docker run`."""
    reference, client = f"{registry.host}/python:slim", docker.from_env()
    root = exported(builder.image("trixie"), LIKE_OFFICIAL)
    registry.push("python:slim", root, ["PYTHONPATH=/app", "OF_THE_IMAGE=1"])
    client.images.pull(reference)
    yield reference
    remove_images(target_name(reference))
    client.images.remove(reference)


@pytest.mark.slow
def test_an_image_is_pulled_and_pulled_again_by_a_stranger(
    builder, make_builder, index, registry, reference
):
    images = docker.from_env().images
    users_own = images.get(reference).id
    index.add(wheel("mine"))
    (builder.home / "r.txt").write_text("mine")
    check = 'test -z "$PYTHONPATH$OF_THE_IMAGE" && python -c "import mine"'
    done = builder("build", "-rr.txt", "-whouse", "--image", reference, "--test-command", check)
    assert re.search(rf"pulling {reference} for linux/arm/v7: (\d) of \1 layers", done.stderr)
    assert images.get(reference).id == users_own
    with BuildServices(with_image_targets(builder.settings, [reference], [], named=False)) as ours:
        target = ours.targets.get(target_name(reference))
        compilers = ours.targets.layers(target, target.build_packages)[-1]
    assert target.python.startswith("/usr/local/") and "libc6" in {deb.name for deb in compilers}
    assert target.image_digest.startswith(f"{registry.host}/python@sha256:")

    remove_images(target.name)
    images.remove(reference)
    images.pull(reference)  # so that the stranger has that digest for amd64 alone
    registry.push("python:slim", root_of({"etc/os-release": "ID=moved"}))
    said = []
    with BuildServices(make_builder("stranger", index).settings) as services:
        image = image_of(services, target, [], said.append)  # as `verify` does
    assert said[0].startswith(f"pulling {target.image_digest}")
    assert images.get(image).attrs["Parent"] == target.image_id
    assert "decoder.cpython-313.pyc" in on_board(image, "ls /usr/local/lib/*/json/__pycache__")


@pytest.mark.slow
@pytest.mark.extended
def test_a_pulled_image_gets_compilers_and_builds(builder, index, reference):
    source = "int answer(void) { return 42; }"
    check = "assert sys.base_prefix == '/usr/local' and 'OF_THE_IMAGE' not in os.environ"
    code = "files = {'libmine.so': files['mine.so']}"
    index.add(c_sdist("mine", source, before=check, code=code))
    result = builder.build("mine", "--image", reference)["mine"]
    assert record_of(result).lock.target.image_digest
    assert "with native compilers, driver, linker, Python, shell" in Path(result["log"]).read_text()


@pytest.mark.slow
def test_a_base_that_cannot_work_is_refused(builder, registry):
    release = 'ID=alpine\nPRETTY_NAME="Alpine Linux v3.22"\n'
    registry.push("python:alpine", root_of({"etc/os-release": release}))
    flags = ("--image", f"{registry.host}/python:alpine")
    try:
        said = builder("build", "x", *flags, status=2).stderr
    finally:
        remove_images(target_name(flags[1]))
    assert "it is Alpine Linux v3.22" in said
    assert "python:3.12-slim" in said
    builder.configure(python_image=f"{registry.host}/python:{{python}}")
    result = builder.build("x", "--python", "3.12", status=3)["x"]
    assert f"Cannot pull {registry.host}/python:3.12 for linux/arm/v7" in result["detail"]
