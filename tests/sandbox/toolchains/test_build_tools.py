import re
import zipfile
from pathlib import Path

import pytest

from builder.sandbox.toolchains import build_tools
from tests.support import packages
from tests.support.running import record_of
from tests.support.targets import TOOLS

PROJECT = """cmake_minimum_required(VERSION 3.15)
project(p NONE)
{}
add_custom_target(seen ALL uname -m >seen COMMAND echo ${{CMAKE_SYSTEM_PROCESSOR}} ${{more}} >>seen)
"""
# The 19th byte of a program names its processor: 62 is x86-64, and 40 is ARM.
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


@pytest.mark.slow
@pytest.mark.extended
def test_the_programs_of_wheels_run_natively_and_report_arm(real):
    programs = "/env/bin/ninja /env/lib/*/site-packages/cmake/data/bin/cmake"
    seen, log = build(real, programs, build=["cmake==4.4.4", "ninja==1.13.2"])
    assert seen == "armv7l armv7l 62 62 62 62"
    assert "Python, shell, ninja, CMake," in log


@pytest.mark.slow
@pytest.mark.extended
def test_a_cmake_that_is_asked_about_the_processor_is_emulated_alone(builder):
    builder.set_recipe("a", apt=TOOLS)
    asks = "set(what OS_PLATFORM)\ncmake_host_system_information(RESULT more QUERY ${what})"
    seen, log = build(builder, "/usr/bin/ninja /usr/bin/cmake", asks)
    assert seen == "armv7l armv7l armv7l 62 62 62 40"
    assert "native CMake cannot go on: CMakeLists.txt asks it about the machine" in log


@pytest.mark.parametrize(
    ("text", "emulated"),
    [
        ("cmake_host_system_information(RESULT n QUERY NUMBER_OF_LOGICAL_CORES)", []),
        ("CMAKE_HOST_SYSTEM_INFORMATION (\n RESULT n\n QUERY HOSTNAME TOTAL_PHYSICAL_MEMORY )", []),
        ("cmake_host_system_information(RESULT n QUERY HOSTNAME IS_64BIT)", ["CMake"]),
        ("cmake_language(CALL cmake_host_system_information RESULT n QUERY HAS_SSE2)", ["CMake"]),
        ("case `file -L /bin/sh` in", ["shell"]),
        ("readelf -A /usr/bin/bash | grep VFP", ["shell"]),
        ("ifneq (,$(findstring arm,$(MAKE_HOST)))", ["shell"]),
        ("  elif test -n '$(MAKE_HOST)'; then", []),
        ("env -i bash -c 'echo ${HOSTTYPE}'", ["shell"]),
        ("# This file needs /bin/sh", []),
    ],
)
def test_a_tool_is_emulated_where_the_project_asks_it_about_the_processor(text, emulated):
    tools = (tool for tool in build_tools.TOOLS if tool.processor_query)
    assert [tool.name for tool in tools if re.search(tool.processor_query, text)] == emulated
