"""The command line. Each command's module is imported only when it is used."""

import importlib
import os
import sys
from collections.abc import Sequence

from builder.cli.arguments import parser
from builder.text import printable, redact


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    # Only now, since `--help` should not wait for the models to load.
    from builder.cli import console
    from builder.errors import BuilderError, MachineError

    try:
        console.prepare(verbose=getattr(arguments, "verbose", False), command=arguments.command)
        name = "yank" if arguments.command == "unyank" else arguments.command
        status: int = importlib.import_module(f"builder.cli.{name}").main(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (OSError, BuilderError) as raised:
        error = MachineError.of(raised) if isinstance(raised, OSError) else raised
        print(printable(redact(f"error: {error.message}\n{error.remedy}".strip())), file=sys.stderr)
        return error.exit_status
