"""Debian's RabbitMQ, on ports and in a directory of its own."""

import os
import signal
import subprocess

from tests.support.running import eventually, free_port, listening


class Rabbit:
    def __init__(self, home):
        home.mkdir(exist_ok=True)
        self.home, self.port, self.processes = home, free_port(), []
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"
        (home / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n")
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(home / "none"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            # Erlang's schedulers would spin while they wait, on cores that the builds need.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }

    def __enter__(self):
        for command in ("epmd", "/usr/lib/rabbitmq/bin/rabbitmq-server"):
            with (self.home / "output").open("a") as output:
                options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                self.processes.append(
                    subprocess.Popen(
                        command, env=self.env, cwd=self.home, start_new_session=True, **options
                    )
                )
        eventually(lambda: listening(self.port) or self.processes[-1].poll() is not None)
        assert listening(self.port), (self.home / "output").read_text()
        return self

    def __exit__(self, *_):
        while self.processes:
            process = self.processes.pop()
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        eventually(lambda: not listening(self.port))

    def restart(self):
        self.__exit__()
        self.__enter__()
