"""Which servers the proxy stands in front of."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workspace import InvalidInput, NotFound

_EXAMPLE = 'write {"mcpServers": {"name": {"command": "npx", "args": [...]}}}, or give a server a "url".'
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_FIELDS = {"command": str, "args": list, "env": dict, "cwd": str, "url": str, "headers": dict}


@dataclass(frozen=True)
class Endpoint:
    name: str
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    sse: bool = False


def from_command(command: list[str]) -> Endpoint:
    if re.match(r"https?://", command[0]) and len(command) == 1:
        return Endpoint("upstream", url=command[0])
    return Endpoint("upstream", command[0], command[1:])


def from_file(file: str) -> list[Endpoint]:
    try:
        config = json.loads(Path(file).expanduser().read_bytes())
    except FileNotFoundError:
        raise NotFound(f"There is no file {file}.", _EXAMPLE) from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"{file} is not valid JSON: {error}.", "JSON has no comments and no trailing commas."
        ) from None
    servers = config.get("mcpServers", config.get("servers")) if isinstance(config, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(entry, dict) for entry in servers.values()):
        raise InvalidInput(f"{file} has no `mcpServers`.", _EXAMPLE)
    endpoints = [_endpoint(name, entry, file) for name, entry in servers.items() if not entry.get("disabled")]
    if not endpoints or len({endpoint.name for endpoint in endpoints}) < len(endpoints):
        raise InvalidInput(f"{file} has no servers, or two whose names differ only in punctuation.", _EXAMPLE)
    return endpoints


def _endpoint(name: str, entry: dict[str, Any], file: str) -> Endpoint:
    entry = {"url": entry.get("serverUrl") or entry.get("httpUrl"), **entry}
    given = {key: entry[key] for key in _FIELDS if entry.get(key) is not None}
    if any(not isinstance(value, _FIELDS[key]) for key, value in given.items()) or ("command" in given) == (
        "url" in given
    ):
        raise InvalidInput(f"The server {name!r} in {file} needs a command with a list of args, or a url.", _EXAMPLE)
    expanded = {key: _expanded(value, name) for key, value in given.items()}
    if "proxy" in expanded.get("args", ()) and any(Path(file).name in arg for arg in expanded["args"]):
        raise InvalidInput(
            f"The server {name!r} in {file} is this proxy.", "keep the proxied servers in a file of their own."
        )
    return Endpoint(re.sub(r"[^A-Za-z0-9_-]", "_", name), sse=entry.get("type") == "sse", **expanded)


def _expanded(value: Any, server: str) -> Any:
    """With `${NAME}` and `${NAME:-default}` taken from the environment, as clients do."""
    if isinstance(value, dict):
        return {key: _expanded(_as_text(inner), server) for key, inner in value.items()}
    if isinstance(value, list):
        return [_expanded(_as_text(inner), server) for inner in value]

    def lookup(found: re.Match[str]) -> str:
        if (setting := os.environ.get(found[1], found[2])) is None:
            raise InvalidInput(f"The server {server!r} needs the variable {found[1]}.", "set it for the proxy.")
        return setting

    return _VARIABLE.sub(lookup, value)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
