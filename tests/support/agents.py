"""User-Agent headers as pip and uv send them."""

import json


def agent(
    codename="trixie",
    cpu="armv7l",
    python="3.13.5",
    name="Debian GNU/Linux",
    libc="glibc",
    command=None,
):
    installer = {"name": "uv", "subcommand": command} if command else {"name": "pip"}
    facts = {
        "cpu": cpu,
        "distro": {"id": codename, "libc": {"lib": libc, "version": "2.41"}, "name": name},
        "implementation": {"name": "CPython", "version": python},
        "installer": installer,
        "python": python,
    }
    return f"{installer['name']}/25.1 {json.dumps(facts)}"
