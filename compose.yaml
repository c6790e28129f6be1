# An index that builds on demand: `docker compose up -d`. See docs/on-demand.md.
services:
  builder:
    build:
      context: .
      args:
        BASE: ${BUILDER_BASE:-debian:trixie-slim}
    # To mount the kernel's table of emulators. The engine's socket gives it more than this anyway.
    cap_add: [SYS_ADMIN]
    security_opt: ["apparmor=unconfined"]
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    ports:
      # Not IPv6, whose clients Docker would pass on as if they were on a private network.
      - "${BUILDER_LISTEN:-0.0.0.0:8000}:8000"
    environment:
      BUILDER_DATA_DIR: ${BUILDER_HOME:-/var/lib/builder}/data
      BUILDER_CACHE_DIR: ${BUILDER_HOME:-/var/lib/builder}/cache
    working_dir: ${BUILDER_HOME:-/var/lib/builder} # which has config.toml
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      # The same path on both sides, since the engine mounts parts of it into each build.
      - ${BUILDER_HOME:-/var/lib/builder}:${BUILDER_HOME:-/var/lib/builder}
