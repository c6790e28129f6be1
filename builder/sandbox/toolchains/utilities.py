"""Native stand-ins for the programs that install packages and write bytecode.

They come from the target's own Debian release, and none of them touches a wheel's bytes.
"""

import logging

from builder.errors import Interrupted, MachineError, Refusal
from builder.model.target import Target, shipped_targets
from builder.sandbox.toolchains import base
from builder.upstream.cache import Cache
from builder.upstream.debian import Debian

# dpkg itself stays emulated, because it must believe in the target's architecture.
DPKG_HELPERS = ("dpkg-deb", "dpkg-split", "rm", "tar")
log = logging.getLogger("builder")


class Utilities:
    def __init__(self, debian: Debian, cache: Cache, *, enabled: bool) -> None:
        self._debian, self._cache, self._enabled = debian, cache, enabled

    def for_target(self, target: Target) -> base.HostPrograms | None:
        """Fetch dpkg's helpers and the release's Python. None where they cannot be used."""
        release = shipped_targets().get(target.suite)
        if not (self._enabled and release):
            return None
        python = f"python{release.python_short}"
        packages = ["coreutils", "dpkg", "tar", f"{python}-minimal"]
        programs = {name: name for name in (*DPKG_HELPERS, python)}
        try:
            return base.fetch(self._debian, self._cache, target.suite, packages, programs)
        except Interrupted:
            raise
        except (base.Unavailable, MachineError, Refusal) as reason:
            log.debug("installing and byte-compiling under emulation: %s", reason)
            return None
