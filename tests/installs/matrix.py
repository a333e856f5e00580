"""Install the wheel with each extra alone, at the newest and at the lowest versions allowed, and do its main job.

`.ci/installs` runs this. Arguments name the extras, with `base` for none.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import servers
from helpers import PROJECT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

UV = Path(sys.executable).with_name("uv")
JOBS = Path(__file__).with_name("jobs.py")
FOR_DEVELOPERS = ("dev", "bench")
QUIET = {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Failed(Exception):
    pass


def requirements():
    """What each extra asks for, and under `base` what every install does."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    groups = {"base": project["dependencies"], **project["optional-dependencies"]}
    return {name: list(map(Requirement, lines)) for name, lines in groups.items() if name not in FOR_DEVELOPERS}


def lower_bound(requirement):
    return next((Version(one.version) for one in requirement.specifier if one.operator == ">="), None)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    if done.returncode:
        raise Failed(done.stdout + done.stderr)
    return done.stdout


def install(folder, wheel, extra, resolution):
    """Returns the version of each package that it installed."""
    run(UV, "venv", "--python", sys.executable, folder)
    python = ["--python", folder / "bin/python"]
    # uv lowers only what it is asked for directly, so the wheel's requirements are named beside it.
    wanted = [str(one) for one in requirements()["base"] + requirements()[extra]]
    with_extra = wheel if extra == "base" else f"{wheel}[{extra}]"
    run(UV, "pip", "install", *python, "--only-binary", ":all:", "--resolution", resolution, with_extra, *wanted)
    listed = json.loads(run(UV, "pip", "list", *python, "--format", "json"))
    return {canonicalize_name(one["name"]): Version(one["version"]) for one in listed}


def check(scratch, wheel, environment, extra, resolution):
    """Returns whether it passed."""
    began, folder = time.monotonic(), scratch / f"{extra}-{resolution}"
    own = [one for one in requirements()[extra] if not one.marker or one.marker.evaluate()]
    versions, problem = {}, ""
    try:
        installed = install(folder / "venv", wheel, extra, resolution)
        versions = {one: installed[canonicalize_name(one.name)] for one in own}
        variables = {**environment, "WORKSPACE_CACHE": str(folder / "cache"), "HF_HUB_CACHE": str(folder / "models")}
        run(folder / "venv/bin/python", "-I", JOBS, extra, cwd=folder, env=variables)
        # The lowest versions have no wheels for later Pythons.
        if resolution == "lowest-direct" and sys.version_info[:2] == (3, 11):
            for one, version in versions.items():
                if version != lower_bound(one):
                    problem += f"{one} is untested: the lowest that can be installed is {version}.\n"
    except (Failed, subprocess.TimeoutExpired) as failure:
        problem = str(failure)
    summary = ", ".join(f"{one.name} {version}" for one, version in versions.items())
    outcome = f"FAILED\n{problem}" if problem else "ok"
    print(f"{extra}, {resolution} ({summary}), {time.monotonic() - began:.0f} s: {outcome}", flush=True)
    return not problem


def main(extras):
    if unknown := set(extras) - set(requirements()):
        sys.exit(f"There is no extra {min(unknown)}. There are: {', '.join(requirements())}.")
    with tempfile.TemporaryDirectory() as name, servers.s3_server(name) as endpoint:
        scratch = Path(name)
        # By way of the source archive, so that nothing left in build/ gets into the wheel.
        run(UV, "build", "--python", sys.executable, "--out-dir", scratch / "dist", PROJECT)
        (wheel,) = (scratch / "dist").glob("*.whl")
        servers.client(endpoint).create_bucket(Bucket="installs")
        ours = ("WORKSPACE_", "AWS_", "PYTHON")
        environment = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        environment |= {**QUIET, **servers.environment(endpoint)}
        cases = [(extra, resolution) for resolution in ("highest", "lowest-direct") for extra in extras]
        with ThreadPoolExecutor(int(os.environ.get("WORKERS", "2"))) as pool:
            passed = list(pool.map(lambda case: check(scratch, wheel, environment, *case), cases))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main(sys.argv[1:] or list(requirements()))
