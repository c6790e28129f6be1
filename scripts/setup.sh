#!/bin/bash
# Prepares a Debian or Ubuntu machine, and says what it changes. With --tests, also for the tests.
# It is safe to run again: whatever is already there is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
tests=${1:-}
steps=() # commands that need root
needs=() # packages, in the syntax of a Depends field, so that apt picks by what it offers
optional=() # packages that only some releases have, and the others do not need

say() { echo "setup: $*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }
want() { have "$1" || needs+=("${2:-$1}"); }

if [ "$(uname -s)" != Linux ] || ! have apt-get; then
    say "builder needs a Debian or Ubuntu host. Use a virtual machine on other systems."
    exit 3
fi

find_python() {
    local name
    for name in python3 python3.{14,13,12,11}; do
        if "$name" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
}

install_builder() {
    local extras stamp
    extras=$([ "$tests" = --tests ] && echo '[dev,celery]' || true)
    stamp=.venv/installed$tests
    if ! .venv/bin/python -c '' 2>/dev/null; then
        say "making the Python environment .venv"
        "$(find_python)" -m venv --clear .venv
    fi
    if ! cmp -s pyproject.toml "$stamp" && ! cmp -s pyproject.toml .venv/installed--tests; then
        say "installing builder$extras and its Python dependencies into .venv"
        .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$extras" >&2
        cp pyproject.toml "$stamp"
    fi
}

emulator_ready() { # for a processor, as QEMU names it
    case $1:$(uname -m) in
    arm:arm* | aarch64:aarch64) return 0 ;;
    arm:aarch64) lscpu | grep -q 'op-mode.*32-bit' && return 0 ;;
    esac
    grep -qs '^enabled' "/proc/sys/fs/binfmt_misc/qemu-$1" &&
        grep -qs '^flags:.*F' "/proc/sys/fs/binfmt_misc/qemu-$1"
}
emulators=() # those that are yet to be registered
for processor in $(sed -n 's/^qemu = "\(.*\)"/\1/p' images/targets.toml); do
    emulator_ready "$processor" || emulators+=("qemu-$processor")
done

if [ -z "$(find_python)" ]; then
    needs+=("python3-venv (>= 3.11) | python3.11-venv")
fi
if ! have dockerd && ! docker version >/dev/null 2>&1 && [ -z "${DOCKER_HOST:-}" ]; then
    # Docker only recommends AppArmor's tools, but needs them where the kernel has it on.
    needs+=(docker.io apparmor)
    optional+=(docker-cli)
fi
if [ -n "${emulators[*]}" ] && ! grep -qs 'F$' {/usr/lib,/usr/share/qemu}/binfmt.d/"${emulators[0]}".conf; then
    # Containers need a static QEMU, which the plain package is from 9.1.
    needs+=("qemu-user-binfmt (>= 1:9.1) | qemu-user-static")
fi
if [ "$(id -u)" != 0 ] && ! have sg; then
    # with-docker.sh needs it, and it has moved from one of these to the other.
    optional+=(login util-linux-extra)
fi
[ -z "${emulators[*]}" ] || want mount
want pgrep procps
# It names Debian's mirror, for a system whose own apt uses none.
[ -e /usr/share/python-apt/templates/Debian.info ] || needs+=(python-apt-common)
want gpgv
want git
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || needs+=(debian-archive-keyring)
[ -e /etc/ssl/certs/ca-certificates.crt ] || needs+=(ca-certificates)
if [ "${2:-}" = --benchmarks ]; then
    want mmdebstrap
    want perf linux-perf
    want qemu-system-aarch64 qemu-system-arm
    want depmod kmod
    want mke2fs e2fsprogs
    want cpio
    docker compose version >/dev/null 2>&1 || want docker-compose
fi
if [ "$tests" = --tests ]; then
    want make
    want openssl
    want gpg
    want gpg-agent
    want nginx nginx-light
    want rabbitmq-server
    want docker-registry
    have chromium-browser || want chromium "chromium | chromium-browser"
fi

apt="DEBIAN_FRONTEND=noninteractive apt-get -y -qq --no-install-recommends"
if [ $((${#needs[@]} + ${#optional[@]})) -gt 0 ]; then
    # A broken third-party source should not stop us; a missing package still will.
    steps+=("apt-get update -qq || true")
fi
if [ ${#needs[@]} -gt 0 ]; then
    steps+=("$apt satisfy$(printf " '%s'" "${needs[@]}")")
fi
if [ ${#optional[@]} -gt 0 ]; then
    # Unlike a name, a pattern that matches no package is no error.
    steps+=("$apt install$(printf " '?exact-name(%s) !?virtual'" "${optional[@]}")")
fi
if [ -n "${emulators[*]}" ]; then
    steps+=("[ -e /proc/sys/fs/binfmt_misc/register ] || mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc")
fi
for name in "${emulators[@]}"; do
    steps+=("[ ! -e /proc/sys/fs/binfmt_misc/$name ] || echo -1 >/proc/sys/fs/binfmt_misc/$name")
    steps+=("grep -hs '^:' /usr/lib/binfmt.d/$name.conf /usr/share/qemu/binfmt.d/$name.conf | head -n 1 >/proc/sys/fs/binfmt_misc/register")
done

engine_state() { # ok, denied or down
    local socket=${DOCKER_HOST:-unix:///var/run/docker.sock}
    socket=${socket#unix://}
    if docker version >/dev/null 2>&1 || { ! have docker && [ -w "$socket" ] && grep -qF "/${socket##*/}" /proc/net/unix; }; then
        echo ok
    elif [ -S "$socket" ] && [ ! -w "$socket" ]; then
        echo denied
    else
        echo down
    fi
}
if [ -n "${DOCKER_HOST:-}" ] && [ "$(engine_state)" != ok ]; then
    say "DOCKER_HOST names $DOCKER_HOST, which this user cannot reach. Start that engine, or unset it."
    exit 3
fi
if [ "$(engine_state)" = down ]; then
    steps+=("if [ -d /run/systemd/system ]; then systemctl enable --now docker; else pgrep -x dockerd >/dev/null || setsid -f dockerd </dev/null >>/var/log/dockerd.log 2>&1; fi")
fi
if [ "$(id -u)" != 0 ] && [ "$(engine_state)" != ok ] && ! id -nG "$(id -un)" | grep -qw docker; then
    steps+=("usermod -aG docker $(id -un) # this gives that user the power of root")
fi

if [ ${#steps[@]} -gt 0 ]; then
    as_root=()
    if [ "$(id -u)" != 0 ]; then
        if have sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
            as_root=(sudo)
        else
            say "this needs root. Have an administrator run this block, then run the command again:"
            printf '\n' && printf '    %s\n' "${steps[@]}" && printf '\n'
            exit 3
        fi
    fi
    # pip need not wait for apt. If it does need something of apt's, it runs again below.
    [ -z "$(find_python)" ] || install_builder &
    for step in "${steps[@]}"; do
        say "running as root: $step"
        if ! "${as_root[@]}" sh -c "$step" >&2; then
            wait
            say "that failed, for the reason above. Fix it, and run this again."
            [ -n "$(find_python)" ] || say "if apt has no Python 3.11 or newer, pyenv or uv can install one."
            exit 3
        fi
    done
    wait
    for _ in $(seq 60); do [ "$(engine_state)" = down ] && sleep 1 || break; done
fi
if [ "$(engine_state)" = down ]; then
    say "Docker did not start. See /var/log/dockerd.log, or 'journalctl -u docker'."
    exit 3
fi

install_builder
