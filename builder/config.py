"""Settings: flags, then environment, then the config file, then defaults."""

import difflib
import ipaddress
import os
import re
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from builder import files
from builder.errors import UsageError
from builder.files import read_toml
from builder.model import Architecture, Limits, shipped_targets
from builder.model.architecture import DEFAULT_ARCHITECTURE, architecture_of_platform
from builder.model.base import Strict
from builder.model.fields import Bytes, Seconds, TargetName

LOGGED_IN = "login"  # in `on_demand.clients`: whoever reads /private/ with the login


def _whole_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("write a whole http:// or https:// address")
    return url.strip()


def _folder_url(url: str) -> str:
    return _whole_url(url).rstrip("/") + "/"


def _image_reference(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/-]{0,300}(@sha256:[0-9a-f]{64})?", text.strip(), re.ASCII):
        raise ValueError("write it like python:3.12-slim or registry.example.org/team/base:1")
    return text.strip()


def _image_pattern(text: str) -> str:
    if "{python}" not in text:
        raise ValueError("write it like python:{python}-slim-{suite}")
    _image_reference(text.replace("{python}", "3").replace("{suite}", "trixie"))
    return text.strip()


def _platform(text: str) -> str:
    return architecture_of_platform(text).docker_platform


def _login(text: str) -> str:
    if not re.fullmatch(r"[!-9;-~]+:[!-~]+", text.strip()):
        raise ValueError("write it like user:password, in ASCII and without spaces")
    return text.strip()


def _client(text: str) -> str:
    if text.strip().lower() == LOGGED_IN:
        return LOGGED_IN
    try:
        return str(ipaddress.ip_network(text.strip(), strict=False))
    except ValueError:
        raise ValueError(f'write a network like 192.168.0.0/16, or "{LOGGED_IN}"') from None


def _apt_name(text: str) -> str:
    if not re.fullmatch(r"\w([\w.+/-]*\w)?", text, re.ASCII):
        raise ValueError('write one name, like "trixie" or "main"; a flat repository will not do')
    return text


def _as_list(value: object) -> object:
    """Split text at commas, except those inside `a>=1,<2` and `a[x,y]`."""
    if not isinstance(value, str):
        return value
    return [item.strip() for item in re.split(r",(?!\s*[<>=!~]|[^\[]*\])", value) if item.strip()]


def _absolute(path: Path, info: Any) -> Path:
    base = (info.context or {}).get("base", Path.cwd())
    return Path(os.path.abspath(base / os.path.expanduser(path)))


def _existing_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}; download the key first")
    return path


def _home(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback).absolute() / "builder"


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0))


Url = Annotated[str, AfterValidator(_folder_url)]
ImageReference = Annotated[str, AfterValidator(_image_reference)]
Location = Annotated[Path, AfterValidator(_absolute)]
Words = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(_as_list)]
_Client = Annotated[str, AfterValidator(_client)]
_AptName = Annotated[str, AfterValidator(_apt_name)]


class Watch(Strict):
    projects: Words = ()
    requirements: Locations = ()
    exclude: Words = ()
    interval: Seconds = 300
    backfill: int = Field(default=0, ge=0)
    with_deps: bool = False
    skip_upstream_wheels: bool = True
    sweep_budget: Seconds = 6 * 3600
    reverify: int = Field(default=2, ge=0)


class Private(Strict):
    folder: Location | None = None
    index_url: Url | None = None
    names: Words = ()


class Storage(Strict):
    min_free: Bytes = 2 << 30
    cache: Bytes = 20 << 30
    images: Bytes = 20 << 30
    logs: Bytes = 5 << 30


class Serve(Strict):
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=0, le=65535)
    list_upstream: bool = False
    login: Annotated[str, AfterValidator(_login)] | None = None
    trusted_network: bool = False
    private_inputs: bool = True


class DemandRules(Strict):
    enabled: bool = False
    clients: Annotated[tuple[_Client, ...], BeforeValidator(_as_list)] = ()
    projects: Words = ("*",)
    daily_limit: int = Field(default=200, ge=0)
    keep_current: Seconds = 30 * 86400
    self_contained: bool = True


class OwnTarget(Strict):
    image: ImageReference
    python: str = "/usr/local/bin/python3"
    platform: Annotated[str, AfterValidator(_platform)] = DEFAULT_ARCHITECTURE.docker_platform

    @property
    def architecture(self) -> Architecture:
        return architecture_of_platform(self.platform)


class AptRepository(Strict):
    url: Url
    keyring: Annotated[Location, AfterValidator(_existing_file)]
    targets: Words = ()
    suite: _AptName | None = None
    components: Annotated[tuple[_AptName, ...], BeforeValidator(_as_list)] = ("main",)
    public: bool = False


class Settings(Strict):
    """Every setting. config.toml describes each one."""

    data_dir: Location = Field(default_factory=lambda: _home("XDG_DATA_HOME", ".local/share"))
    cache_dir: Location = Field(default_factory=lambda: _home("XDG_CACHE_HOME", ".cache"))
    targets: Words = Field(default=("trixie",), min_length=1)
    python_image: Annotated[str, AfterValidator(_image_pattern)] = "python:{python}-slim-{suite}"
    jobs: int = Field(default_factory=cores, ge=1, le=1024)
    accel: bool = True
    strip: bool = True
    self_contained: bool = False
    build_twice: bool = False
    repairs: int = Field(default=12, ge=0, le=100)
    shipped_recipes: bool = True
    recipes: Locations = ()
    upstream_url: Url | None = None
    same_as_upstream: Words = ()
    upstream_timeout: Seconds = 20
    upstream_attempts: int = Field(default=5, ge=1, le=20)
    proxy: Url | None = None
    ca_bundle: Location | None = None
    debian_mirror: Url | None = None
    debian_mirrors: dict[str, Url] = Field(default_factory=dict)
    debian_security_mirror: Url | None = None
    debian_archive: Url | None = None
    debian_snapshot: Url | None = None
    apt_repositories: tuple[AptRepository, ...] = Field(default=(), max_length=20)
    debian_keyring: Location = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
    crates_url: Url | None = None
    source_hosts: Words = ()
    public_url: Url | None = None
    webhook_url: Annotated[str, AfterValidator(_whole_url)] | None = None
    broker_url: str | None = None
    token: str | None = Field(default=None, pattern=r"^[!-~]+$")
    limits: Limits = Field(default_factory=Limits)
    watch: Watch = Field(default_factory=Watch)
    private: Private = Field(default_factory=Private)
    storage: Storage = Field(default_factory=Storage)
    serve: Serve = Field(default_factory=Serve)
    on_demand: DemandRules = Field(default_factory=DemandRules)
    target: dict[TargetName, OwnTarget] = Field(default_factory=dict)

    @property
    def target_names(self) -> list[str]:
        return list(dict.fromkeys([*shipped_targets(), *self.target]))

    @property
    def served_targets(self) -> tuple[str, ...]:
        """The targets to build for. On demand that is each shipped one, unless some are chosen."""
        is_open = self.on_demand.enabled and "targets" not in self.model_fields_set
        return tuple(shipped_targets()) if is_open else self.targets

    def with_targets(self, names: Iterable[str]) -> Self:
        chosen = tuple(dict.fromkeys(names))
        return self if chosen == self.targets else self.replace(targets=chosen)

    @property
    def architectures(self) -> list[Architecture]:
        """Those of the chosen targets. An image is not looked at for this."""
        known = shipped_targets() | self.target
        return list(dict.fromkeys(known[name].architecture for name in self.targets))


_SECTIONS: dict[str, type[Strict]] = {
    "limits": Limits,
    "watch": Watch,
    "private": Private,
    "storage": Storage,
    "serve": Serve,
    "on_demand": DemandRules,
}
_TABLES = ("target", "debian_mirrors", "apt_repositories")  # these have no variables
# Directories that the index has beside those of the targets.
_RESERVED = {
    "builds",
    "inputs",
    "logs",
    "private",
    "project",
    "simple",
    "static",
    "health",
    "metrics",
    "worker",
}


def names() -> list[str]:
    """List every setting, as `key` or `section.key`."""
    plain = [name for name in Settings.model_fields if name not in (*_SECTIONS, *_TABLES)]
    return plain + [
        f"{name}.{key}" for name, model in _SECTIONS.items() for key in model.model_fields
    ]


def load(
    path: Path | None = None,
    flags: Mapping[str, object] | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """Read the settings. `flags` maps the names of settings to values from the command line."""
    values = _read(path) if path else _read_default()
    for name in names():
        value = (flags or {}).get(name)
        if value is None:
            value = environ.get("BUILDER_" + name.upper().replace(".", "_"), "").strip() or None
        if value is not None:
            section, _, key = name.rpartition(".")
            (values.setdefault(section, {}) if section else values)[key] = value
    settings = validated(Settings, values, "the flags or BUILDER_* variables", Path.cwd())
    if taken := settings.target.keys() & {*_RESERVED, *shipped_targets()}:
        raise UsageError(f"The target name {min(taken)!r} is taken.", "Choose another.")
    chosen = tuple(dict.fromkeys(name.strip().lower() for name in settings.targets))
    added_to = (name.lower() for one in settings.apt_repositories for name in one.targets)
    for name in (*chosen, *added_to):
        if name not in settings.target_names:
            raise UsageError(
                f"There is no target {name!r}.", f"Choose from {', '.join(settings.target_names)}."
            )
    return settings.with_targets(chosen)


def _read(path: Path) -> dict[str, Any]:
    written = validated(Settings, _plain_keys(read_toml(path)), str(path), path.parent)
    return written.model_dump(exclude_unset=True)


def _read_default() -> dict[str, Any]:
    """Read ./config.toml if there is one. In a project's folder, it may be the project's own."""
    try:
        return _read(Path("config.toml")) if Path("config.toml").is_file() else {}
    except UsageError as error:
        remedy = f"{error.remedy} If that file is not builder's, give --config {os.devnull}."
        raise UsageError(error.message, remedy) from None


def _plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Normalise keys, so that `Data-Dir` reads as `data_dir`."""
    plain = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for section in _SECTIONS:
        if isinstance(plain.get(section), dict):
            plain[section] = _plain_keys(plain[section])
    if tables := plain.get("apt_repositories"):  # in single brackets, it is one table
        tables = tables if isinstance(tables, list) else [tables]
        plain["apt_repositories"] = [_plain_keys(t) if isinstance(t, dict) else t for t in tables]
    return plain


M = typing.TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: object, source: str, base: Path) -> M:
    """Validate what a person wrote, and report every problem at once.

    The message leaves values out, since they may be secrets.
    """
    try:
        return model.model_validate(values, context={"base": base.absolute()})
    except ValidationError as error:
        known = names() if model is Settings else list(model.model_fields)
        problems = []
        for problem in error.errors()[:10]:
            key = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                near = difflib.get_close_matches(key, known, 1)
                message = "unknown key" + (f" (did you mean {near[0]}?)" if near else "")
            problems.append(f"{key}: {message}" if key else message)
        raise UsageError(
            f"Bad value in {source}: {'; '.join(problems)}.", "Correct it and run again."
        ) from None


def make_directories(settings: Settings) -> None:
    """Create the data and cache directories, and make sure that they can be written to."""
    for name, path in (("data", settings.data_dir), ("cache", settings.cache_dir)):
        try:
            files.make_dirs(path)
        except OSError as error:
            problem = error.strerror
        else:
            problem = "" if path.is_dir() and os.access(path, os.W_OK) else "Not writable"
        if problem:
            raise UsageError(
                f"Cannot use {path} as the {name} directory: {problem}.",
                f"Set BUILDER_{name.upper()}_DIR to a folder that you can write to.",
            )
