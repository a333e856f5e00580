"""Masking credentials, and on request personal data, before a record is first written."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from workspace.agents import redaction_patterns as patterns
from workspace.agents.redaction_scanning import Scan, any_clue_of, folded, replace_repeats
from workspace.errors import InvalidInput

MASK = "[redacted]"

Rules = str | Callable[[str], str]

_NAME_KEYS = ("name", "key", "Name", "Key")  # as in {"name": "API_TOKEN", "value": "..."}

# A shorter secret is not masked where it is repeated, since it would match ordinary text.
_SHORTEST_REPEATED = 4
_SHORTEST_REPEATED_WORD = 7
_MOST_REMEMBERED = 100

_ANY_CLUE = any_clue_of(patterns.SECRETS)
_ANY_MASK = re.compile(r"\[(?:redacted|card|e-mail|phone)\]")
_SHORT_TEXT = 500


class Redactor:
    """Masks the text of one record. It remembers the secrets that it finds by name, and masks their repeats too.

    Attributes:
        has_masked: Whether it has changed anything so far.
    """

    def __init__(self, rules: Rules) -> None:
        self.has_masked = False
        self._rules = rules
        self._secrets: list[str] = []  # the longest first
        self._is_second_pass = False

    def text(self, text: str) -> str:
        if not text.isascii():
            text = text.encode(errors="backslashreplace").decode()  # a lone surrogate could not be stored
        masked = self._mask_text(text)
        if masked != text:
            self.has_masked = True
        return masked

    def value(self, value: Any) -> Any:
        """The same for JSON data. It takes two passes, since a secret's repeat may come before its name."""
        masked = self._mask_value(value, is_secret=False)
        if self._secrets:
            self._is_second_pass = True
            masked = self._mask_value(masked, is_secret=False)
            self._is_second_pass = False
        return masked

    def _mask_text(self, text: str) -> str:
        if callable(self._rules):
            masked = self._rules(text)
            if not isinstance(masked, str):
                raise InvalidInput("The `redact` function did not return text.", "have it take and return a `str`.")
            return masked
        if self._rules == "none":
            return text
        text = self._mask_secrets(text)
        return self._mask_personal_data(text) if self._rules == "pii" else text

    def _mask_personal_data(self, text: str) -> str:
        masks = zip(patterns.PERSONAL, (_mask_card, lambda _: "[e-mail]", lambda _: "[phone]"), strict=True)
        if len(text) < _SHORT_TEXT or (not text.isascii() and patterns.OTHER_DIGIT.search(text)):
            for pattern, mask in masks:
                text = pattern.exact.sub(mask, text)
            return text
        scan = self._scan(text)
        for pattern, mask in masks:
            scan.replace(pattern, mask)
        return scan.text

    def _scan(self, text: str) -> Scan:
        """In a second pass, a pattern can find something new only where the text has changed."""
        return Scan(text, near=_ANY_MASK if self._is_second_pass else None)

    def _mask_secrets(self, text: str) -> str:
        text = replace_repeats(text, self._secrets, MASK)
        if len(text) < _SHORT_TEXT and not _ANY_CLUE.search(folded(text)):
            return text
        scan = self._scan(text)
        scan.replace(patterns.KNOWN_SHAPES, lambda _: MASK)
        scan.replace(patterns.USER_AND_PASSWORD, _mask_password)
        scan.replace(patterns.URL_SIGNATURE, lambda match: match[1] + MASK)
        scan.replace(patterns.REST_OF_LINE, _mask_rest_of_line)
        scan.replace(patterns.NAMED_VALUE, self._mask_named_value)
        return scan.text

    def _mask_named_value(self, match: re.Match[str]) -> str | None:
        name, value = match[1], match[2]
        unquoted = value.strip("\\\"'")
        if patterns.cannot_be_a_secret(unquoted):
            return None
        self._remember(unquoted)
        quote = value[0] if value[0] in "\"'" else ""
        return f"{name}{quote}{MASK}{quote}"

    def _mask_value(self, value: Any, *, is_secret: bool) -> Any:
        """`is_secret` says that the value, or something that contains it, has a secret's name."""
        if isinstance(value, dict):
            return self._mask_dict(value, is_secret=is_secret)
        if isinstance(value, list):
            return self._mask_list(value, is_secret=is_secret)
        if is_secret and value not in (None, "", True, False, MASK) and not patterns.cannot_be_a_secret(str(value)):
            self._remember(str(value))
            self.has_masked = True
            return MASK
        if isinstance(value, str):
            return self.text(value)
        may_be_a_card = self._rules == "pii" and isinstance(value, int) and 10**12 < value < 10**19
        if may_be_a_card and self.text(str(value)) == "[card]":
            return "[card]"
        return value

    def _mask_dict(self, members: dict[str, Any], *, is_secret: bool) -> dict[str, Any]:
        masked_names = [self.text(name) for name in members]
        if len(set(masked_names)) < len(masked_names):  # masking has made two names one
            masked_names = [f"{name} {number}" for number, name in enumerate(masked_names, 1)]
        is_secret_pair = any(self._names_a_secret(members.get(key)) for key in _NAME_KEYS)
        masked = {}
        for masked_name, (name, value) in zip(masked_names, members.items(), strict=True):
            has_secret_name = self._names_a_secret(name) or (is_secret_pair and name.lower() == "value")
            masked[masked_name] = self._mask_value(value, is_secret=is_secret or has_secret_name)
        return masked

    def _mask_list(self, items: list[Any], *, is_secret: bool) -> list[Any]:
        """In a command line or a pair, a value's name is the item before it."""
        masked = []
        follows_secret_name = False
        for item in items:
            masked.append(self._mask_value(item, is_secret=is_secret or follows_secret_name))
            may_be_a_name = isinstance(item, str) and " " not in item and (item.startswith("-") or len(items) == 2)
            follows_secret_name = may_be_a_name and self._names_a_secret(item)
        return masked

    def _names_a_secret(self, name: object) -> bool:
        return isinstance(name, str) and self._rules in ("secrets", "pii") and _is_secret_name(name[-60:])

    def _remember(self, secret: str) -> None:
        shortest = _SHORTEST_REPEATED_WORD if secret.isalpha() else _SHORTEST_REPEATED
        has_room = len(self._secrets) < _MOST_REMEMBERED
        if has_room and len(secret) >= shortest and secret not in self._secrets and secret not in MASK:
            self._secrets.append(secret)
            self._secrets.sort(key=len, reverse=True)


@functools.lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(patterns.SECRET_NAME.search(name))


def _mask_password(match: re.Match[str]) -> str:
    is_a_port = match[1].startswith("://") and not match.string.startswith("@", match.end())
    return match[0] if is_a_port else match[1] + MASK


def _mask_rest_of_line(match: re.Match[str]) -> str | None:
    rest = match[0].removeprefix(match[1])
    if patterns.cannot_be_a_secret(rest) or patterns.is_harmless_member(rest):
        return None
    return match[1] + MASK


def _mask_card(match: re.Match[str]) -> str:
    return "[card]" if _passes_luhn_check(match[0]) else match[0]


def _passes_luhn_check(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    doubled = [2 * digit for digit in digits[1::2]]
    total = sum(digits[::2]) + sum(value // 10 + value % 10 for value in doubled)
    return total % 10 == 0
