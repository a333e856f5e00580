"""What `.ci/installs` relies on, checked without installing anything."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import jobs
from helpers import PROJECT
from matrix import lower_bound, requirements
from packaging.utils import canonicalize_name

# Each of these is part of the interface of a library that is required, and moves with it.
BROUGHT_ALONG = {"botocore": "aiobotocore", "langchain_core": "langgraph-checkpoint"}
REQUIRED = [one for group in requirements().values() for one in group]


def test_every_dependency_has_a_lower_bound_and_stops_before_its_next_major_version():
    assert [str(one) for one in REQUIRED if lower_bound(one) is None] == []
    numbered = [one for one in REQUIRED if lower_bound(one).major < 2000]  # a date promises nothing
    assert [str(one) for one in numbered if not any(part.operator == "<" for part in one.specifier)] == []


def test_everything_that_is_imported_is_required():
    sources = [file for folder in ("workspace", "cli", "mcp_adapter") for file in (PROJECT / folder).rglob("*.py")]
    statement = re.compile(r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", re.MULTILINE)
    imported = {"".join(names) for file in sources for names in statement.findall(file.read_text("utf-8"))}
    required, providers = {canonicalize_name(one.name) for one in REQUIRED}, packages_distributions()

    def is_required(module):
        names = [*providers.get(module, ()), BROUGHT_ALONG.get(module, module)]
        return any(canonicalize_name(name) in required for name in names)

    assert {name for name in imported - sys.stdlib_module_names if not is_required(name)} == {"workspace"}


def test_every_package_goes_into_the_wheel():
    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    packages = set()
    for name, folder in settings["package-dir"].items():
        for file in (PROJECT / folder).rglob("*.py"):
            packages.add(".".join([name, *file.parent.relative_to(PROJECT / folder).parts]))
    assert packages == set(settings["packages"])


def test_every_extra_has_a_job():
    assert [extra for extra in requirements() if not hasattr(jobs, extra)] == []


def test_no_snippet_registers_the_server_under_a_name_that_a_client_reserves():
    reserved = re.compile(r'mcp add (--transport \w+ )?workspace |"workspace": *\{|mcp_servers\.workspace\b')
    pages = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]
    assert [page.name for page in pages if reserved.search(page.read_text("utf-8"))] == []
