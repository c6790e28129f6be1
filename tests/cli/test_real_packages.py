"""Releases from the real index, in real armv7l containers."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import tools
from tests.support.packages import c_sdist, extension
from tests.support.running import PROJECT, free_port, no_docker, on_board, record_of
from tests.support.targets import EVERY_TARGET

pytestmark = pytest.mark.slow

FLEXGEN = {f"apps/{name}.py" for name in ("chatbot", "completion")} | {
    f"flexgen/{name}.py"
    for name in (
        *("__init__", "compression", "dist_flex_opt", "dist_utils", "flex_opt", "opt_config"),
        *("profile_bandwidth", "profile_matmul", "pytorch_backend", "timer", "utils"),
    )
}


def modules(result):
    return {name for name in zipfile.ZipFile(result["wheel"]).namelist() if name.endswith(".py")}


def smallest_alignment(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = [archive.open(name) for name in archive.namelist() if name.endswith(".so")]
        return min(
            part["p_align"] for one in files for part in ELFFile(one).iter_segments("PT_LOAD")
        )


def test_flexgen_is_built_and_then_reused_with_no_docker_and_no_network(real):
    result = real.build("Flexgen==0.1.2")["flexgen"]
    assert Path(result["wheel"]).name == "flexgen-0.1.2-py3-none-any.whl"
    assert modules(result) == FLEXGEN
    assert "+ pip wheel --verbose --no-binary flexgen" in real("logs", "flexgen").stdout
    assert real.json("explain", result["log"])["status"] == "built"
    offline = no_docker() | {"BUILDER_UPSTREAM_URL": f"http://127.0.0.1:{free_port()}/"}
    *_, path, line = real("build", "flexgen==0.1.2", env=offline).stdout.splitlines()
    assert path.strip() == result["wheel"]
    assert line.split()[:2] == ["pip", "install"]


def test_requires_python(real):
    name = "backend-ai-accelerator-tenstorrent"
    refused = real.build(f"{name}==26.3.1", "-t", "bookworm", status=1, env=no_docker())[name]
    assert (refused["status"], refused["cause"]) == ("unsupported", "requires-python")


@pytest.mark.extended
def test_torch_can_never_be_had_so_nothing_else_is_built(real):
    results = real.build("flashinfer-python==0.4.0rc1", "vllm-ascend==0.7.1rc1", status=1)
    assert list(results) == ["flashinfer-python", "vllm-ascend"]
    for result in results.values():
        assert (result["status"], result["cause"]) == ("failed", "missing-build-dependency")
        assert "torch" in result["detail"]


@pytest.mark.first
@pytest.mark.parametrize("target", EVERY_TARGET)
def test_each_targets_own_pip_installs_markupsafe(real, target):
    result = real.build("markupsafe==3.0.2", "--target", target)["markupsafe"]
    assert record_of(result).built.native_tools
    if target == "trixie":  # bookworm's own Python cannot load with a Pi 5's 16 KiB pages
        assert smallest_alignment(result["wheel"]) >= 16 << 10
    pip, image, mounts = real.board_with_pip(target)
    script = f"""
        {pip} install -q --no-compile --target /tmp/x -i file:///index/{target}/simple/ markupsafe
        cd /tmp/x && python3 -c 'from markupsafe import _speedups as s; print(s._escape_inner("<"))'
    """
    assert "&lt;" in on_board(image, script, mounts | {"/index": real.data / "index"})


def test_installed_outside_the_checkout(builder, tmp_path):
    copy, uv = tmp_path / "copy", tools.program("uv")
    shutil.copytree(PROJECT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = "-c user.name=test -c user.email=test@example.org"
    script = f"""
        (cd copy && git init -q && git add -A && git {identity} commit -qm test)
        {sys.executable} -m venv --without-pip venv
        {uv} pip install --quiet --system-certs --python venv git+{copy.as_uri()}
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    shutil.rmtree(copy)
    builder.python, builder.env["PYTHONPATH"] = tmp_path / "venv/bin/python", ""
    assert builder.build(c_sdist("a", extension("a")))["a"]["tested"] == "import"


def test_doctor_proves_what_it_says(real, builder):
    builder.image("trixie")
    said = real("doctor").stdout
    assert "FAIL" not in said and "Fortran compilers, linker, Cython, meson" in said
    assert "armv7l code runs, with the cache and data" in said
    keyring = {"BUILDER_DEBIAN_KEYRING": "/usr/share/keyrings/debian-archive-removed-keys.gpg"}
    said = real("doctor", status=3, env=keyring | no_docker()).stdout
    assert "Start Docker" in said and "older than that release" in said
    assert not real.data.exists()
