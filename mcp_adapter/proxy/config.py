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
class ServerConfig:
    """How to reach one upstream server: a command to start, or a URL."""

    name: str
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    sse: bool = False


def from_command(command: list[str]) -> ServerConfig:
    """The one server that follows `--`: a command with its arguments, or a URL."""
    if re.match(r"https?://", command[0]) and len(command) == 1:
        return ServerConfig("upstream", url=command[0])
    return ServerConfig("upstream", command[0], command[1:])


def from_file(file: str) -> list[ServerConfig]:
    """The servers in a client's JSON file, without those that are disabled.

    Raises:
        NotFound: There is no such file.
        InvalidInput: It names no server, or one that is malformed or needs a variable that is not set.
    """
    try:
        config = json.loads(Path(file).expanduser().read_bytes())
    except FileNotFoundError:
        raise NotFound(f"There is no file {file}.", _EXAMPLE) from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"{file} is not valid JSON: {error}.", "JSON has no comments and no trailing commas."
        ) from None
    entries = config.get("mcpServers", config.get("servers")) if isinstance(config, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise InvalidInput(f"{file} has no `mcpServers`.", _EXAMPLE)
    servers = [_parse_server(name, entry, file) for name, entry in entries.items() if not entry.get("disabled")]
    names = {server.name for server in servers}
    if not servers or len(names) < len(servers):
        raise InvalidInput(f"{file} has no servers, or two whose names differ only in punctuation.", _EXAMPLE)
    return servers


def _parse_server(name: str, entry: dict[str, Any], file: str) -> ServerConfig:
    entry = {"url": entry.get("serverUrl") or entry.get("httpUrl"), **entry}
    given = {key: entry[key] for key in _FIELDS if entry.get(key) is not None}
    is_well_typed = all(isinstance(value, _FIELDS[key]) for key, value in given.items())
    addresses = given.keys() & {"command", "url"}
    if not is_well_typed or len(addresses) != 1:
        raise InvalidInput(f"The server {name!r} in {file} needs a command with a list of args, or a url.", _EXAMPLE)
    expanded = {key: _expand_variables(value, name) for key, value in given.items()}
    if "proxy" in expanded.get("args", ()) and any(Path(file).name in arg for arg in expanded["args"]):
        raise InvalidInput(
            f"The server {name!r} in {file} is this proxy.", "keep the proxied servers in a file of their own."
        )
    return ServerConfig(re.sub(r"[^A-Za-z0-9_-]", "_", name), sse=entry.get("type") == "sse", **expanded)


def _expand_variables(value: Any, server: str) -> Any:
    """With `${NAME}` and `${NAME:-default}` taken from the environment, as clients do."""
    if isinstance(value, dict):
        return {key: _expand_variables(_as_text(inner), server) for key, inner in value.items()}
    if isinstance(value, list):
        return [_expand_variables(_as_text(inner), server) for inner in value]

    def lookup(match: re.Match[str]) -> str:
        variable, default = match.groups()
        setting = os.environ.get(variable, default)
        if setting is None:
            raise InvalidInput(f"The server {server!r} needs the variable {variable}.", "set it for the proxy.")
        return setting

    return _VARIABLE.sub(lookup, value)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
