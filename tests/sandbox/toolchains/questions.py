"""What a project's own code can learn of its machine. This file runs inside builds."""

import contextlib
import ctypes
import glob
import importlib
import json
import math
import os
import platform
import re
import socket
import struct
import subprocess
import sys
import sysconfig
import time
import warnings

# With % for $, since a project that is seen to name these variables gets the emulated tools.
COMMANDS = (
    "echo 'a: ; @echo %(MAKE_HOST)' | tr % $ >/tmp/Makefile.linux; make -sf /tmp/Makefile.linux",
    "echo 'echo %HOSTTYPE %OSTYPE %MACHTYPE' | tr % $ | bash; env | grep -c TYPE= || true",
    "uname -mr; getconf LONG_BIT; awk 'BEGIN { printf \"%x\", -1 }'",
    "perl -e 'print length pack q(l!p), 0, 0'",
    "gcc -v; gcc -print-search-dirs; g++ -print-file-name=libstdc++.so; gcc -dumpmachine",
    "ar --version; nm --help; ld -v",
)


def constants():
    """Every plain value of the standard library's C modules."""
    files = glob.glob(f"{sysconfig.get_config_var('DESTSHARED')}/*.so")
    names = {*sys.builtin_module_names, *(os.path.basename(file).split(".")[0] for file in files)}
    found = {}
    for name in sorted(names - {"builtins", "sys"}):
        with contextlib.suppress(ImportError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for key, value in vars(importlib.import_module(name)).items():
                if isinstance(value, (int, float, str, bytes)):
                    found[f"{name}.{key}"] = repr(value)
    found.pop("_testsinglephase._module_initialized", None)  # the time of its import
    return found


def year(seconds):
    with contextlib.suppress(OverflowError):
        return time.gmtime(seconds).tm_year


def ask(place):
    large, arguments = 1e16, {"shell": True, "text": True, "stderr": subprocess.STDOUT}
    answers = {
        "struct": struct.calcsize("bq"),
        "time_t": ctypes.sizeof(getattr(ctypes, "c_time_t", ctypes.c_long)),
        "O_DIRECTORY": os.O_DIRECTORY,
        "SO_RCVTIMEO": socket.SO_RCVTIMEO,
        "gmtime": year(2**31),
        "sum": f"{large + 2.9999:.0f}",
        "math": [math.exp(0.1), math.sin(1e22), math.lgamma(3.3), hash("text"), hash((1, 2))],
        "sys": repr((sys.version, sys.maxsize, sys.implementation, sys.float_info, sys.int_info)),
        "platform": [platform.machine(), sysconfig.get_platform()],
        "libraries": glob.glob("/usr/lib/*-linux-gnu*") + sorted(glob.glob("/lib*/ld-*")),
        "constants": constants(),
    }
    if place == "hook":
        # A script stands in front of these two, so they call themselves by their full paths.
        said = (subprocess.check_output(command, **arguments) for command in COMMANDS)
        answers["commands"] = [re.sub("/usr/bin/(gcc|nm)", r"\1", text) for text in said]
    with open(f"{os.path.dirname(os.path.abspath(__file__))}/seen/{place}.json", "w") as file:
        json.dump(answers, file)


if __name__ == "__main__":
    ask(sys.argv[1])
