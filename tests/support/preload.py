"""Importing this does once what each command would do for itself: see forked.py."""

import gc
import importlib
import pkgutil

import builder.cli
from builder.diagnose.rules import rules
from builder.index import html_pages
from builder.model import Model
from builder.upstream.mirrors import default_mirror

for found in pkgutil.iter_modules(builder.cli.__path__):
    importlib.import_module(f"builder.cli.{found.name}")
for name in ("debian.debfile", "docker", "elftools.elf.elffile", "httpcore", "pypi_simple"):
    importlib.import_module(name)

default_mirror()
rules()
templates = html_pages._templates()
for name in templates.list_templates():
    templates.get_template(name)

models = [Model]
for model in models:
    model.model_rebuild()
    models += model.__subclasses__()
gc.freeze()
