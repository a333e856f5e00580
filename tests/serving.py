"""A real `workspace serve` on loopback."""

import contextlib
import json
import subprocess
import sys
from typing import NamedTuple

import httpx2


class Served(NamedTuple):
    address: str
    login: str
    pid: int = 0

    @property
    def token(self):
        return self.login.rpartition("=")[2]

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token or self.token}"} if token != "" else {}
        return httpx2.Client(base_url=self.address, headers=headers, trust_env=False, timeout=60)


@contextlib.contextmanager
def serving(root, agent="owner", port=0):
    command = [
        sys.executable,
        "-m",
        "workspace",
        "-w",
        str(root),
        "--agent",
        agent,
        "serve",
        "--port",
        str(port),
        "--json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            login = json.loads(server.stdout.readline())["url"]
            yield Served(login.partition("/login")[0], login, server.pid)
        finally:
            server.kill()
