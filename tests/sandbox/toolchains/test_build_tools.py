import zipfile
from pathlib import Path

import pytest

from tests.support import packages
from tests.support.running import record_of
from tests.support.targets import TOOLS

pytestmark = pytest.mark.slow

PROJECT = """cmake_minimum_required(VERSION 3.15)
project(p NONE)
{}
add_custom_target(seen ALL uname -m >seen COMMAND echo ${{CMAKE_SYSTEM_PROCESSOR}} ${{more}} >>seen)
"""
# The 19th byte of a program names its processor: 3 is i386, and 40 is ARM.
CODE = """
    subprocess.run("cmake -G Ninja . && ninja", shell=True, check=True)
    programs = subprocess.getoutput("echo /bin/sh /usr/bin/make {}").split()
    machines = [open(path, "rb").read(19)[18] for path in programs]
    files["seen"] = " ".join([*open("seen").read().split(), *map(str, machines)])
"""


def build(builder, programs, asks="", **options):
    files = {"CMakeLists.txt": PROJECT.format(asks)}
    package = packages.sdist("a", code=CODE.format(programs), files=files, **options)
    result = builder.build(package)["a"]
    assert record_of(result).repairs == ()
    return zipfile.ZipFile(result["wheel"]).read("seen").decode(), Path(result["log"]).read_text()


def test_the_programs_of_wheels_run_natively_and_report_arm(real):
    programs = "/env/bin/ninja /env/lib/*/site-packages/cmake/data/bin/cmake"
    seen, log = build(real, programs, build=["cmake==4.4.4", "ninja==1.13.2"])
    assert seen == "armv7l armv7l 3 3 3 3"
    assert "Python, shell, make, ninja, CMake," in log


def test_a_cmake_that_is_asked_about_the_processor_is_emulated_alone(builder):
    builder.set_recipe("a", apt=TOOLS)
    asks = "cmake_host_system_information(RESULT more QUERY OS_PLATFORM)"
    seen, log = build(builder, "/usr/bin/ninja /usr/bin/cmake", asks)
    assert seen == "armv7l armv7l armv7l 3 3 3 40"
    assert "native CMake cannot go on: CMakeLists.txt asks it about the machine" in log
