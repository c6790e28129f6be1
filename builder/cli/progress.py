"""Progress on stderr: a live row for each job on a terminal, plain lines elsewhere."""

import sys
import threading
from typing import Any, Self

from builder.cli import console
from builder.jobs.observer import Observer
from builder.model.job import Job
from builder.store.builds import Build

# Phases that are short or that repeat; a log of plain lines is better without them.
_BRIEF = {
    "fetch",
    "resolve",
    "image",
    "environment",
    "audit",
    "normalise",
    "import test",
    "look up",
}


class Progress(Observer):
    """Shows what each job is doing."""

    def __init__(self, *, verbose: bool = False) -> None:
        self.verbose = verbose
        self.terminal = sys.stderr.isatty()  # asked now, as a live display wraps stderr
        self._live: Any = None
        self._rows: dict[str, Any] = {}
        self._guard = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _display(self) -> Any:
        if self._live is None:
            from rich import progress
            from rich.console import Console

            self._live = progress.Progress(
                progress.SpinnerColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._live.start()
        return self._live

    def show(self, title: str, text: str) -> None:
        line = f"{title}: {'building' if text == 'build' else text}"
        with self._guard:
            if not self.terminal:
                if self.verbose or text not in _BRIEF:
                    console.tell(line)
            elif title in self._rows:
                self._display().update(self._rows[title], description=line)
            else:
                self._rows[title] = self._display().add_task(line)

    def hide(self, title: str) -> None:
        with self._guard:
            if title in self._rows:
                self._display().remove_task(self._rows.pop(title))

    def progress(self, job: Job, text: str) -> None:
        self.show(str(job), text)

    def left(self, job: Job) -> None:
        self.hide(str(job))

    def finished(self, build: Build) -> None:
        title = f"{build.name} {build.version} ({build.target})"
        with self._guard:
            console.tell(f"{title}: {build.status} after {build.seconds:.0f} s")
