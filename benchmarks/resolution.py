"""Compares the versions that we choose with those of pip running inside the target."""

import json
import ssl
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.config import cores
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.sandbox.environments import Interpreter
from tests.support.running import Builder, on_board

SETS = (
    "requests[socks]",
    "flask gunicorn",
    "django djangorestframework",
    "fastapi uvicorn",
    "httpx[http2] tenacity",
    "celery[redis]",
    "gpiozero paho-mqtt pyserial smbus2",
    "boto3==1.28.0 requests urllib3",
    "flask<2.1 werkzeug<3 click<8 rich",
    "cryptography pyjwt",
)


def main():
    with tempfile.TemporaryDirectory() as folder:
        builder = Builder(Path(folder, "home"), targets=["bookworm"])
        with BuildServices(builder.settings) as services:
            target = services.targets.get("bookworm")
            inputs = Pipeline(services).inputs(target)
            image = services.images.ensure(
                target, services.targets.layers(target, target.build_packages), inputs.deb, print
            )
            pip = services.environments.pip(Interpreter(target, image), inputs.artifact)

        def compare(words):
            path = Path(folder, f"{SETS.index(words)}.txt")
            path.write_text("\n".join(words.split()))
            plan = builder.json("build", "-r", path, "--with-deps", "--dry-run")
            ours = {(row["name"], row["version"]) for row in plan}
            script = """
                export PIP_CERT=/ca.pem PIP_BREAK_SYSTEM_PACKAGES=1 PIP_DISABLE_PIP_VERSION_CHECK=1
                python3 /pip/pip/__pip-runner__.py install --dry-run -I --report /tmp/r -r /r.txt >/tmp/log 2>&1 || cat /tmp/log
                cat /tmp/r
            """
            mounts = {"/pip": pip, "/r.txt": path, "/ca.pem": ssl.get_default_verify_paths().cafile}
            report = json.loads(on_board(image, script, mounts, network="host"))
            pips = {
                (canonicalize_name(i["metadata"]["name"]), i["metadata"]["version"])
                for i in report["install"]
            }
            detail = (
                f"{len(ours)} projects"
                if ours == pips
                else f"ours {ours - pips}, pip {pips - ours}"
            )
            print("same   " if ours == pips else "DIFFERS", f"{words}: {detail}", flush=True)
            return ours == pips

        with ThreadPoolExecutor(cores()) as pool:
            verdicts = list(pool.map(compare, SETS))
    print(f"{sum(verdicts)} of {len(verdicts)} match")
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
