"""The real command, in a data directory of its own."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import docker
import tomli_w

from builder import config, files
from builder.keys import key_of
from builder.model.record import Record
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.sandbox.environments import Interpreter
from builder.store.store import Store
from tests.support import forked

PROJECT = Path(__file__).parents[2]
# Shared by all tests and kept between runs, as a user's cache is.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "builder-tests"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=400):
    """The limit only ends a hung test; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return value


def listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Builder:
    may_fork = False  # the tests set it; a benchmark must pay for starting

    def __init__(self, home, upstream=None, python=None, **settings):
        """`python` is that of another installation of builder, to run in place of this one."""
        self.home, self.data, self.python = home, home / "data", python or sys.executable
        home.mkdir(parents=True, exist_ok=True)
        self.env = {
            key: value for key, value in os.environ.items() if not key.startswith("BUILDER_")
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling anew would slow every command
        self.env["PYTHONPATH"] = "" if python else str(PROJECT)
        self.values = {"data_dir": str(self.data), "cache_dir": str(CACHE), "targets": ["trixie"]}
        self.values["storage"] = {"min_free": "100MiB"}
        if not python:  # nothing listens there, so no test waits for Debian's own service
            self.values["debian_snapshot"] = f"http://127.0.0.1:{free_port()}/"
        self.processes = []
        self.configure(**({"upstream_url": upstream.url} if upstream else {}), **settings)

    def configure(self, **settings):
        self.values |= settings
        (self.home / "config.toml").write_text(tomli_w.dumps(self.values))

    @property
    def settings(self):
        return config.load(self.home / "config.toml", environ={})

    @property
    def store(self):
        return Store(self.data)

    def set_recipe(self, name, **keys):
        files.write(self.home / "recipes" / f"{name}.toml", tomli_w.dumps(keys))
        self.configure(recipes=["recipes"])

    def save(self, package):
        (self.home / package[0]).write_bytes(package[1])
        return self.home / package[0]

    def __call__(self, *arguments, status=0, env=None, **options):
        arguments, env = list(map(str, arguments)), self.env | (env or {})
        if self.may_fork and self.python == sys.executable and not options:
            done = forked.run(arguments, self.home, env)
        else:
            command = [self.python, "-m", "builder", *arguments]
            options |= {"capture_output": True, "text": True, "timeout": 7200}
            done = subprocess.run(command, cwd=self.home, env=env, **options)
        assert status in (None, done.returncode), done.stdout + done.stderr + self.last_log()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def build(self, *things, **options):
        """Results by name. A thing is an argument, or a package to save first."""
        arguments = [self.save(thing) if isinstance(thing, tuple) else thing for thing in things]
        return {result["name"]: result for result in self.json("build", *arguments, **options)}

    def partial_cache(self, without):
        """A cache of links into the shared one, less one file, to spare downloads and unpacking."""
        cache = self.home / "partial-cache"
        for path in (*CACHE.glob("files/*/*"), *CACHE.glob("pages/[0-9a-f]*")):
            if path.name != without and path.suffix != ".partial":
                files.link(path, cache / path.relative_to(CACHE))
        for name in ("trees", "debian", "locks"):
            (cache / name).symlink_to(CACHE / name)
        return cache

    def last_log(self):
        logs = sorted(self.data.glob("logs/*/*/*"), key=os.path.getmtime)
        return logs[-1].read_text(errors="replace")[-3000:] if logs else ""

    def start(self, *arguments, program=None, env=None):
        """`program` gives Python its own arguments, in place of `-m builder`."""
        arguments, env = list(map(str, arguments)), self.env | (env or {})
        with (self.home / "output").open("a") as output:
            if self.may_fork and self.python == sys.executable and not program:
                process = forked.Process(arguments, self.home, env, [output.name] * 2)
            else:
                command = [self.python, *(program or ("-m", "builder")), *arguments]
                options = {"stdout": output, "stderr": output}
                process = subprocess.Popen(command, cwd=self.home, env=env, **options)
        self.processes.append(process)
        return process

    def serve(self, *arguments, port=None, env=None):
        port = port or free_port()
        process = self.start(*arguments, "--port", port, env=env)
        eventually(lambda: listening(port) or process.poll() is not None)
        assert process.poll() is None, self.output
        return f"http://127.0.0.1:{port}/"

    @property
    def output(self):
        return (self.home / "output").read_text()

    def containers(self, role=None):
        labels = [f"builder.home={key_of(str(self.data.resolve()))}"]
        labels += [f"builder.role={role}"] if role else []
        return docker.from_env().api.containers(all=True, filters={"label": labels})

    def image(self, target, *packages):
        """The target's Python and those Debian packages, and nothing else."""
        with BuildServices(self.settings) as services:
            chosen = services.targets.get(target)
            layers = services.targets.layers(chosen, packages)
            return image_of(services, chosen, layers, print)

    def board_with_pip(self, target):
        """The command that runs a target's own pip, with the image and mounts for `on_board`."""
        if target == "bullseye":
            return "python3 -m pip", self.image(target, "python3-pip"), {}
        image = self.image(target)
        with BuildServices(self.settings) as services:  # Debian's wheel of it needs no layer
            chosen = services.targets.get(target)
            archive = services.debian.archive(chosen)
            (deb,) = (d for d in archive.resolve(["python3-pip-whl"]) if "pip" in d.name)
            subprocess.run(["dpkg-deb", "-x", archive.download(deb), self.home / "pip"], check=True)
            (wheel,) = self.home.glob("pip/usr/share/python-wheels/pip-*.whl")
            pip = chosen.pip.replace(filename=wheel.name, sha256=files.sha256(wheel))
            python = Interpreter(chosen.replace(pip=pip), image)
            compiled = services.environments.pip(python, lambda _: wheel)
        return "python3 /pip/pip", image, {"/pip": compiled, CERTIFICATES: CERTIFICATES}

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        # A test may run without Docker, and a container may be on its way out.
        with contextlib.suppress(docker.errors.DockerException):
            for container in self.containers() if self.processes else ():
                with contextlib.suppress(docker.errors.APIError):
                    docker.from_env().api.remove_container(container["Id"], force=True)


def image_of(services, target, layers, progress):
    return services.images.ensure(target, layers, Pipeline(services).inputs(target).deb, progress)


def on_board(image, script, mounts=None, network="none", commit=None):
    """Run a shell script in a throw-away container, and return what it prints."""
    volumes = {str(path): {"bind": inside, "mode": "ro"} for inside, path in (mounts or {}).items()}
    container = docker.from_env(timeout=1800).containers.create(
        image,
        ["sh", "-ec", script],
        volumes=volumes,
        network_mode=network,
        environment={
            "QEMU_CPU": "cortex-a53" if "aarch64" in image else "cortex-a7",
            "G_SLICE": "always-malloc",
        },
    )
    try:
        container.start()
        status, output = container.wait()["StatusCode"], container.logs().decode()
        assert status == 0, output
        if commit:
            container.commit(*commit.split(":"))
        return output
    finally:
        container.remove(force=True)


def remove_images(target):
    """Unlike `builder images prune`, this does not spare them while another test is building."""
    images = docker.from_env().images
    found = images.list(filters={"reference": f"builder-*:{target}-*"})
    for image in sorted(found, key=lambda image: image.attrs["Size"], reverse=True):
        for tag in image.tags:
            if "builder-" in tag:  # in the containerd store, a user's own tag shares the image
                images.remove(tag)


def record_of(result):
    return Record.model_validate_json(Path(result["record"]).read_text())


def no_docker():
    return {"DOCKER_HOST": f"tcp://127.0.0.1:{free_port()}"}


def published_releases(builder):
    return sorted(builder.store.db.column("SELECT name || ' ' || version FROM wheels"))
