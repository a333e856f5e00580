"""Our entries in a client's settings, as changes to that file's text."""

from __future__ import annotations

import re
from typing import Any

from workspace.hooks import json_text
from workspace.hooks.clients import OUR_TOOLS, Client
from workspace.hooks.json_text import Route

_OURS = re.compile(r"\bworkspace(\.exe)?['\"]? hooks run \w+")

Empties = dict[str, str]
"""The text of each container that was empty before we added to it, by its route joined with `/`."""


def check(text: str) -> None:
    """Raises `ValueError` unless entries can be added with the rest kept intact."""
    settings = json_text.load(text)
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise ValueError("it is no object, or its `hooks` is none")


def wanted(client: Client, command: str) -> dict[str, dict[str, Any]]:
    """Our entry for each event."""
    entries: dict[str, dict[str, Any]] = {}
    for event, moment in client.events.items():
        hook: dict[str, Any] = {"type": "command", "command": command}
        if moment != "end":  # for which clients have a short limit of their own
            hook["timeout"] = client.timeout
        tools = [name for name, role in client.tools.items() if role != "read" or moment == "after"]
        if moment == "after":
            tools.append(OUR_TOOLS)
        matcher = {"matcher": f"^({'|'.join(tools)})$"} if moment in ("before", "after", "failed") else {}
        entries[event] = {**matcher, "hooks": [hook]}
    return entries


def commands(text: str) -> dict[str, str]:
    """Our command for each event that has one."""
    settings = json_text.load(text)
    return {str(route[1]): _at(settings, route)["command"] for route in _our_hooks(settings)}


def has_exactly(text: str, entries: dict[str, dict[str, Any]]) -> bool:
    settings = json_text.load(text)
    found = [(route[1], _at(settings, route[:3])) for route in _our_hooks(settings)]
    return len(found) == len(entries) and dict(found) == entries


def are_turned_off(text: str) -> bool:
    settings = json_text.load(text)
    switch = settings.get("hooksConfig")
    return settings.get("disableAllHooks") is True or (isinstance(switch, dict) and switch.get("enabled") is False)


def add(text: str, entries: dict[str, dict[str, Any]]) -> tuple[str, Empties]:
    settings = json_text.load(text)
    hooks = settings.get("hooks", {})
    for event in entries.keys() & hooks.keys():
        if not isinstance(hooks[event], list):
            raise ValueError(f"its `hooks.{event}` is no list")
    routes: list[Route] = [(), *([("hooks",)] if "hooks" in settings else [])]
    routes += [("hooks", event) for event in entries if event in hooks]
    empties = {_name(route): json_text.source(text, route) for route in routes if not _at(settings, route)}
    if "hooks" not in settings:
        return json_text.append(text, (), "hooks", {event: [entry] for event, entry in entries.items()}), empties
    for event, entry in entries.items():
        if event in hooks:
            text = json_text.append(text, ("hooks", event), None, entry)
        else:
            text = json_text.append(text, ("hooks",), event, [entry])
    return text, empties


def strip(text: str, empties: Empties) -> str:
    """Without our hooks, and without the containers that were there only for them."""
    while routes := _our_hooks(json_text.load(text)):
        route, settings = routes[-1], json_text.load(text)
        if len(_at(settings, route[:-1])) == 1:
            route = route[:3]  # the whole entry, with its matcher
        while len(route) > 1 and len(_at(settings, route[:-1])) == 1 and _name(route[:-1]) not in empties:
            route = route[:-1]
        text = json_text.remove(text, route)
        if len(_at(settings, route[:-1])) == 1 and _name(route[:-1]) in empties:
            text = json_text.replace(text, route[:-1], empties[_name(route[:-1])])
    return text


def _our_hooks(settings: dict[str, Any]) -> list[Route]:
    routes: list[Route] = []
    for event, entries in settings.get("hooks", {}).items():
        for number, entry in enumerate(entries if isinstance(entries, list) else []):
            hooks = entry.get("hooks") if isinstance(entry, dict) else None
            for place, hook in enumerate(hooks if isinstance(hooks, list) else []):
                if isinstance(hook, dict) and _OURS.search(str(hook.get("command"))):
                    routes.append(("hooks", event, number, "hooks", place))
    return routes


def _at(value: Any, route: Route) -> Any:
    for key in route:
        value = value[key]
    return value


def _name(route: Route) -> str:
    return "/".join(map(str, route))
