#!/bin/bash
# From a fresh machine to passing tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh --tests
unset PYTHONDONTWRITEBYTECODE # or each process would compile everything anew
exec scripts/with-docker.sh .venv/bin/python -m pytest "$@"
