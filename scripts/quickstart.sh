#!/bin/bash
# From a fresh machine to a first wheel.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${1:-trixie}
echo "Building flexgen 0.1.2 for armv7l on Debian $target (give bookworm or bullseye to change that)."
echo "A first run takes about 3 minutes on two cores, most of it to set up and make the images."
scripts/setup.sh
echo "builder is now $PWD/.venv/bin/builder; '. .venv/bin/activate' puts it on your PATH."
exec scripts/with-docker.sh .venv/bin/builder build flexgen==0.1.2 --target "$target"
