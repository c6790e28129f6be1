import json
from pathlib import Path

import pytest

from builder.model.lock import Layers, Lock
from builder.pipeline.build_services import BuildServices
from builder.sandbox.replies import Comparison
from builder.sandbox.scripts import Script
from tests.support import packages
from tests.support.running import image_of
from tests.support.targets import EVERY_TARGET

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", EVERY_TARGET)
def test_macros_and_include_paths_match_in_both_modes(real, name):
    with BuildServices(real.settings) as services:
        target = services.targets.get(name)
        layers = services.targets.layers(target, target.build_packages)
        image = image_of(services, target, layers, print)
        lock = Lock.model_construct(target=target, layers=Layers.of(layers))
        tool = services.toolchains[0].prepare(lock, lambda layers: image)
        shim = {"NATIVE": tool.shim["NATIVE"]}
        args = {"triplet": target.architecture.triplet, "gcc": target.gcc, "shim": shim}
        probe = Script("probes.gcc", target, image, args, tool.mounts)
        both = services.scripts.run_trusted(probe).one(Comparison)
    for language in ("C_INCLUDES", "CXX_INCLUDES"):
        seen = both.native[language]
        assert seen == both.emulated[language]
        assert "/usr/include/arm-linux-gnueabihf" in seen["paths"]
        assert "#define __ARM_PCS_VFP 1" in seen["macros"]
        assert ("#define _TIME_BITS 64" in seen["macros"]) == (name == "trixie")


def test_accelerated_parallel_and_emulated_serial_builds_are_the_same(make_builder, index):
    """C and C++ in several files and extensions, with LTO, __FILE__ and __DATE__."""
    sources = {
        "m.c": packages.extension(
            "mixed",
            'return PyUnicode_FromFormat("%s %s %d", __FILE__, __DATE__, total());',
            "int total(void);",
        ),
        "t.cpp": '#include <vector>\nextern "C" int total() { std::vector<int> v(3, 14); return v.at(1) * v.size(); }',
    }
    extension = "Extension('mixed', ['m.c', 't.cpp'], extra_compile_args=['-flto'], extra_link_args=['-flto', '-flto-partition=max'])"
    for name in ("one", "two"):
        sources[f"{name}.c"] = packages.extension(name)
        extension += f", Extension('{name}', ['{name}.c'])"
    package = packages.setuptools_sdist("mixed", f"ext_modules=[{extension}]", sources)
    fast = make_builder("fast", index).build(package)["mixed"]
    slow = make_builder("slow", index, recipes=["mixed.toml"])
    (slow.home / "mixed.toml").write_text("jobs = 1")
    emulated = slow.build(package, "--no-accel")["mixed"]
    assert fast["sha256"] == emulated["sha256"]
    records = [json.loads(Path(result["record"]).read_text()) for result in (fast, emulated)]
    assert [bool(record["built"]["native_tools"]) for record in records] == [True, False]
    logs = [Path(result["log"]).read_text() for result in (fast, emulated)]
    assert logs[0].count("-c one.c") == 1
    assert ["serial compilation" in log for log in logs] == [records[0]["built"]["jobs"] == 1, True]
    assert fast["apt_runtime"] == ["libstdc++6"]
