"""Releases from the real index, in real armv7l containers."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.running import PROJECT, free_port, no_docker, on_board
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
    refused = real.build(f"{name}==26.3.1", status=1, env=no_docker())[name]
    assert (refused["status"], refused["cause"]) == ("unsupported", "requires-python")
    assert real.build(f"{name}==26.3.1", "--target", "trixie")[name]["status"] == "built"


def test_torch_can_never_be_had_so_nothing_else_is_built(real):
    results = real.build("flashinfer-python==0.4.0rc1", "vllm-ascend==0.7.1rc1", status=1)
    assert list(results) == ["flashinfer-python", "vllm-ascend"]
    for result in results.values():
        assert (result["status"], result["cause"]) == ("failed", "missing-build-dependency")
        assert "torch" in result["detail"]


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_each_targets_own_pip_installs_markupsafe(real, target):
    result = real.build("markupsafe==3.0.2", "--target", target)["markupsafe"]
    assert json.loads(Path(result["record"]).read_text())["built"]["native_tools"]
    if target == "trixie":  # bookworm's own Python cannot load with a Pi 5's 16 KiB pages
        assert smallest_alignment(result["wheel"]) >= 16 << 10
    script = f"""
        python3 -m pip install -q --no-compile --target /tmp/x -i file:///index/{target}/simple/ markupsafe
        cd /tmp/x && python3 -c 'from markupsafe import _speedups as s; print(s._escape_inner("<"))'
    """
    assert "&lt;" in on_board(
        real.image(target, "python3-pip"), script, {"/index": real.data / "index"}
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(real, tmp_path, source):
    def run(*command, **options):
        return subprocess.run(
            command, check=True, text=True, stdout=subprocess.PIPE, **options
        ).stdout

    copy, venv = tmp_path / "copy", tmp_path / "venv"
    shutil.copytree(PROJECT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run(sys.executable, "-m", "venv", venv)
    if source == "git":
        identity = "-c user.name=test -c user.email=test@example.org"
        run("sh", "-c", f"git init -q && git add -A && git {identity} commit -qm test", cwd=copy)
        origin = f"git+{copy.as_uri()}"
    else:
        run(venv / "bin/pip", "wheel", "-q", "--no-deps", "-w", tmp_path, copy)
        (origin,) = tmp_path.glob("*.whl")
    run(venv / "bin/pip", "install", "-q", "--no-compile", origin)
    shutil.rmtree(copy)
    env = {key: value for key, value in real.env.items() if key != "PYTHONPATH"}
    output = run(venv / "bin/builder", "build", "flexgen==0.1.2", "--json", cwd=real.home, env=env)
    assert modules(json.loads(output)[0]) == FLEXGEN


def test_doctor(real):
    said = real("doctor").stdout
    assert "FAIL" not in said and "Fortran compilers, linker, Python" in said
    assert "Start Docker" in real("doctor", status=3, env=no_docker()).stdout
    assert not real.data.exists()


def test_doctor_proves_what_it_says(real):
    real.image("bookworm")
    assert "armv7l code runs, with the cache and data" in real("doctor").stdout
    keyring = {"BUILDER_DEBIAN_KEYRING": "/usr/share/keyrings/debian-archive-removed-keys.gpg"}
    assert "older than that release" in real("doctor", status=3, env=keyring).stdout
