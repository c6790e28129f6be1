"""Git repositories on loopback, served by git's own HTTP back end."""

import os
import subprocess
from email.parser import BytesParser

from builder import files
from tests.support.upstream import Server

IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.org")


class GitServer(Server):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def git(self, name, *arguments):
        command = ["git", "-C", files.make_dirs(self.folder / name), *IDENTITY, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, name, contents):
        """Returns the address of the repository, and the id of its new commit."""
        self.git(name, "init", "--quiet")
        for path, text in contents.items():
            files.write(self.folder / name / path, text)
        self.git(name, "add", ".")
        self.git(name, "commit", "--quiet", "--message", "change")
        return self.root + name, self.git(name, "rev-parse", "HEAD")

    def answer(self, handler):
        path, _, query = handler.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": handler.headers["Git-Protocol"] or "",
            "REQUEST_METHOD": handler.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": handler.headers["Content-Type"] or "",
        }
        body = handler.rfile.read(int(handler.headers["Content-Length"] or 0))
        output = subprocess.run(
            ["git", "http-backend"], env=os.environ | request, input=body, capture_output=True
        ).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(BytesParser().parsebytes(head).items())
        return int(headers.pop("Status", "200")[:3]), headers, body
