#!/bin/bash
# Runs a command, joining the docker group first if set-up has only just granted it.
if [ "$(id -u)" != 0 ] && ! id -nG | grep -qw docker && id -nG "$(id -un)" | grep -qw docker; then
    echo "Log in again before you run builder yourself: you are new in the docker group." >&2
    exec sg docker -c "$(printf '%q ' "$@")"
fi
exec "$@"
