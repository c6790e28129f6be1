import contextlib
from types import SimpleNamespace

import pytest

from builder.diagnose.headers import Headers
from builder.diagnose.reference import Reference
from builder.diagnose.wrong_code import refuse_mixed_pointers, refuse_overruns, refuse_wrong_code
from builder.errors import Refusal
from builder.model import Crate, Recipe
from builder.model.recipe import BOUNDS_FLAGS
from tests.support.published import lock_of
from tests.support.targets import TRIXIE, TRIXIE_ARM64

LAX = lock_of("a").replace(recipe=Recipe(cflags=("-Wno-error=incompatible-pointer-types",)))


@pytest.mark.parametrize(
    "line",
    [
        "note: expected 'const time_t *' {aka 'const long long int *'} but argument is of type 'long int *'",
        "warning: assignment to 'long int *' from incompatible pointer type 'int64_t *' {aka 'long long int *'}",
    ],
)
def test_a_repair_may_not_pass_32_bits_for_64(line):
    with pytest.raises(Refusal, match="different sizes"):
        refuse_mixed_pointers([line], LAX)


def test_pointers_to_types_of_one_size_may_be_mixed():
    line = "note: expected 'PyObject *' {aka 'struct _object *'} but argument is of type 'Own *'"
    assert refuse_mixed_pointers([line], LAX) is None


@pytest.mark.parametrize(
    ("line", "is_wrong"),
    [
        ("note: expected 'long int *' but argument is of type 'int *'", True),
        ("note: expected 'long int *' but argument is of type 'long long int *'", False),
        ("warning: assignment to 'int' from 'struct a *' makes integer from pointer", True),
        ("warning: returning 'void *' from a function with return type 'int' makes integer", False),
    ],
)
def test_sizes_are_those_of_the_target(line, is_wrong):
    recipe = LAX.recipe.merge(Recipe(cflags=("-Wno-error=int-conversion",)))
    with pytest.raises(Refusal) if is_wrong else contextlib.nullcontext():
        assert not refuse_mixed_pointers([line], LAX.replace(target=TRIXIE_ARM64, recipe=recipe))


@pytest.mark.parametrize(
    ("place", "is_refused"),
    [
        ("/usr/include/c++/14/bits/new_allocator.h:191:11", False),
        ("compiled/as/cxx.c:3:1", True),
        ("src/own.cpp:191:11", True),
        ("src/own.cpp:191", True),
        ("cc1plus", True),
    ],
)
def test_only_the_allocator_may_seem_to_overrun_its_memory(place, is_refused):
    lock = lock_of("a").replace(recipe=Recipe(cxxflags=tuple(BOUNDS_FLAGS)))
    warning = f"{place}: warning: array subscript 1 is outside array bounds [-Warray-bounds=]"
    assert refuse_overruns([f"cc1 said: {warning}"], lock) is None
    with pytest.raises(Refusal, match=place) if is_refused else contextlib.nullcontext():
        assert refuse_overruns([f"cc1plus said: {warning}"], lock) is None


@pytest.mark.slow
def test_only_some_libraries_can_be_given_a_time(debian, lock_with):
    headers = Headers(debian.debian.archive(TRIXIE).download)
    assert headers.passing_time(lock_with(apt=("libffi-dev", "libpcap0.8-dev")))[-1:] == [
        "libpcap0.8-dev"
    ]
    assert headers.passing_time(lock_with(apt=("libffi-dev",))) == []


@pytest.mark.slow
@pytest.mark.parametrize(("libc", "is_refused"), [("0.2.155", True), ("0.2.173", False)])
def test_an_old_libc_crate_may_not_pass_its_time_to_a_library(debian, lock_with, libc, is_refused):
    files = debian.index.project("psycopg2-binary").release("2.9.10")
    linking = debian.index.download(Reference(files, TRIXIE, debian.index).wheels["aarch64"])
    crate = Crate(name="libc", version=libc, sha256="0" * 64)
    lock = lock_with(apt=("libpcap0.8-dev",), rust=True).replace(crates=(crate,))
    headers, sdist = Headers(debian.debian.archive(TRIXIE).download), SimpleNamespace(paths=())
    with pytest.raises(Refusal, match="Rust's 32-bit") if is_refused else contextlib.nullcontext():
        refuse_wrong_code(linking, lock, sdist, headers)
