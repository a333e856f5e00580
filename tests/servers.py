"""An S3 server on loopback: MinIO, or moto's where MinIO is missing."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

KEY, SECRET = "dummy-key", "dummy-secret"
MINIO = shutil.which("minio", path=f"{Path(__file__).parents[1] / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")

# moto checks a condition and then writes, with no lock, so two racing requests could both win.
MOTO = """
import io, sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wsgi import get_input_stream

moto, turn = DomainDispatcherApplication(create_backend_app), threading.Lock()

def one_at_a_time(environ, respond):
    environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
    with turn:
        return moto(environ, respond)

run_simple("127.0.0.1", int(sys.argv[1]), one_at_a_time, threaded=True)
"""


def environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


def client(endpoint):
    import boto3
    from botocore.config import Config

    return boto3.Session(KEY, SECRET, region_name="us-east-1").client(
        "s3", endpoint_url=endpoint, config=Config(proxies={})
    )


@contextlib.contextmanager
def s3_server(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "CALLHOME_ENABLE": "off", "BROWSER": "off"}
    if MINIO:
        command = [
            MINIO,
            "server",
            f"{folder}/data",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            f"{folder}/certs",
        ]
    else:
        command = [sys.executable, "-c", MOTO, str(port)]
    variables = {**os.environ, **{f"MINIO_{name}": value for name, value in settings.items()}}
    server = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    endpoint = f"http://127.0.0.1:{port}"
    try:
        opener, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 60
        while True:
            try:
                opener.open(f"{endpoint}/minio/health/cluster" if MINIO else endpoint).close()
                break
            except OSError:
                assert server.poll() is None and time.monotonic() < deadline, "the S3 server did not start"
                time.sleep(0.05)
        yield endpoint
    finally:
        server.kill()
        server.wait()
        shutil.rmtree(f"{folder}/data", ignore_errors=True)
