# builder itself. compose.yaml runs it, and docs/on-demand.md says what that gives it.
ARG BASE=debian:trixie-slim
FROM $BASE
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates debian-archive-keyring git mount python-apt-common python3-venv qemu-user-binfmt \
    && apt-get clean
COPY . /tmp/source
RUN python3 -m venv /opt/builder && /opt/builder/bin/pip install --no-cache-dir '/tmp/source[celery]' \
    && install /tmp/source/deploy/entrypoint.sh /opt/builder/bin/ && rm -r /tmp/source
ENV PATH=/opt/builder/bin:$PATH
ENTRYPOINT ["entrypoint.sh"]
CMD ["run", "--on-demand", "--host", "0.0.0.0"]
