"""Lets setuptools and Cython use several cores, with the same result as on one."""

from __future__ import annotations

import collections
import functools
import os
import subprocess
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

JOBS = int(os.environ.get("BUILD_JOBS", "1"))


def is_stock(function: Any) -> bool:
    """Whether a method is setuptools' own. One of a package's may depend on the order of work."""
    return getattr(function, "__module__", "").startswith(("distutils.", "setuptools."))


def run_together(commands: Any, error: Any, *, say: bool = True) -> None:
    """Run commands JOBS at a time, from one thread: forking from threads can hang QEMU."""
    running: list[Any] = []
    failure = None
    while running or (commands and not failure):
        if commands and not failure and len(running) < JOBS:
            command, options = commands.pop(0)
            if say:
                print(" ".join(map(str, command)))
            sys.stdout.flush()
            try:
                running.append(subprocess.Popen(command, env=options.get("env")))
            except OSError as problem:
                failure = f"command {command[0]!r} failed: {problem.strerror}"
            continue
        time.sleep(0.01)
        for process in [process for process in running if process.poll() is not None]:
            running.remove(process)
            if process.returncode:
                failure = f"command {process.args[0]!r} failed with exit code {process.returncode}"
    if failure:
        raise error(failure)


def compile_files(ccompiler: Any) -> None:
    """Let distutils work out the commands one by one, as ever, and only run them together.

    setuptools has no option for this: https://github.com/pypa/setuptools/issues/5057
    """
    serial = ccompiler.CCompiler.compile
    if JOBS < 2 or serial.__module__ == __name__:
        return

    def compile(self: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        runners = [name for name in ("spawn", "call") if hasattr(self, name)]
        stock = all(is_stock(getattr(self, name)) for name in ("_compile", *runners))
        if not stock or not hasattr(sources, "__len__") or len(sources) < 2:
            return serial(self, sources, *args, **kwargs)
        commands: list[Any] = []
        recorder = object.__new__(type(self))  # a copy, as other threads may share `self`
        vars(recorder).update(vars(self))
        for name in runners:
            setattr(recorder, name, lambda command, **options: commands.append((command, options)))
        objects = serial(recorder, sources, *args, **kwargs)
        # Long files first, so that no core is left with one at the end.
        sizes = {os.fspath(path): os.path.getsize(path) for path in filter(os.path.isfile, sources)}
        commands.sort(key=lambda item: -max(sizes.get(word, 0) for word in item[0]))
        run_together(commands, serial.__globals__["CompileError"])
        return objects

    ccompiler.CCompiler.compile = compile


def independent_extensions(command: Any) -> list[Any]:
    """List the extensions that are one C or C++ file, which no other uses. Long ones come first."""
    methods = (command.build_extension, command.compiler._compile, command.compiler.link)
    if command.force or getattr(command, "shlibs", None) or not all(map(is_stock, methods)):
        return []
    sources = [os.fspath(path) for extension in command.extensions for path in extension.sources]
    objects = collections.Counter(os.path.normpath(os.path.splitext(path)[0]) for path in sources)
    sizes = {}
    for extension in command.extensions:
        if len(extension.sources) == 1 and os.path.isfile(path := extension.sources[0]):
            stem, suffix = os.path.splitext(path)
            if suffix in (".c", ".cc", ".cpp", ".cxx") and objects[os.path.normpath(stem)] == 1:
                sizes[extension.name] = os.path.getsize(path)
    chosen = [extension for extension in command.extensions if extension.name in sizes]
    return sorted(chosen, key=lambda extension: -sizes[extension.name])


def start(work: Any) -> tuple[int, int]:
    """Call a function in a fork. Returns the process, and a descriptor of its output."""
    output = os.memfd_create("output")
    sys.stdout.flush()
    if child := os.fork():
        return child, output
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        work()
        sys.stdout.flush()
        os._exit(0)
    finally:
        os._exit(1)


def run_in_forks(works: list[Any]) -> list[Any]:
    """Call functions JOBS at a time until one fails, silently. Returns those left undone."""
    waiting = list(works)
    failed: list[Any] = []
    running: dict[int, tuple[int, Any]] = {}
    while running or (waiting and not failed):
        if waiting and not failed and len(running) < JOBS:
            child, output = start(waiting[0])
            running[child] = output, waiting.pop(0)
            continue
        time.sleep(0.01)
        for child in list(running):
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                output, work = running.pop(child)
                with open(output, errors="replace") as said:
                    said.seek(0)
                    if status:
                        failed.append(work)
                    else:
                        print(said.read(), end="", flush=True)
    return failed + waiting


def build_extensions(module: Any) -> None:
    """Build ahead of distutils' own loop, which then skips what is done and reports any error.

    Its own `--parallel` races on shared files: https://github.com/pypa/setuptools/issues/3942
    """
    serial = module.build_ext._build_extensions_serial
    if JOBS < 2 or serial.__module__ == __name__:
        return

    def ahead_then_serial(self: Any) -> None:
        extensions = independent_extensions(self)
        if len(extensions) > 1:
            run_in_forks([functools.partial(self.build_extension, one) for one in extensions])
        serial(self)

    module.build_ext._build_extensions_serial = ahead_then_serial


def translate_files(module: Any) -> None:
    """Have `cythonize` translate each file in a process of its own, a native one if it can.

    It does so with one job too, since Cython's counters run on from one file to the next:
    https://github.com/cython/cython/issues/6118
    """
    cythonize, translate = module.cythonize, module.cythonize_one
    if not os.environ.get("_BUILDER_CYTHON_APART"):
        return

    @functools.wraps(cythonize)
    def apart(*args: Any, **options: Any) -> Any:
        if len(args) > 2 or options.get("exclude_failures"):  # that reads each result at once
            return cythonize(*args, **options)
        works = []
        module.cythonize_one = lambda *a, **k: works.append(functools.partial(translate, *a, **k))
        try:
            extensions = cythonize(*args, **{**options, "nthreads": 0})
        finally:
            module.cythonize_one = translate
        works.sort(key=lambda work: -os.path.getsize(work.args[0]))
        if command := __import__("_builder_cython").native_command(works):
            failure = sys.modules["Cython.Compiler.Errors"].CompileError
            run_together([(command, {})], functools.partial(failure, None), say=False)
        else:
            for work in run_in_forks(works):
                work()  # to raise its error here
        return extensions

    module.cythonize = apart
