"""Masking credentials, and on request personal data, before a record is first written."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from workspace.errors import InvalidInput

MASK = "[redacted]"

Rules = str | Callable[[str], str]

# A name counts by its end, so that `api_token` does and `max_tokens` or `token_count` does not.
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)s?|(?<=[a-z_-])pwd|[_-]pass|secrets?|token|authori[sz]ation|credentials?|cookie"
    r"|(?:api|access|secret|private|signing|account|auth)[ _-]?key(?:s|_base)?)"
)
_SECRET_NAME = re.compile(rf"(?i)(?:{_NAME}|(?<![a-z])(?:auth|pass|pwd|(?:api|auth|access)[_-]?tokens))$")
_NOT_A_WORD = r"(?=\S{0,99}[0-9_!@\#$%&*+=/])"  # in prose, a plain word follows the name
_QUOTED = r""""(?:[^"\\\n]|\\.){1,999}"|'[^'\n]{1,999}'|\\"[^"\n]{1,999}"|"""
# A secret's name and its value. The five ways: `name=`, `name:`, `--name `, `the name is `, and `Bearer `.
_NAMED_VALUE = re.compile(
    rf"""(?ix)(
        {_NAME}\\?["']?[ \t]{{0,9}}(?:=>|:=|=(?!=))[ \t]{{0,9}}
        | {_NAME}\\?["']?:[ \t]{{0,9}}(?:(?=["'\\])|{_NOT_A_WORD}|(?=\S{{1,99}}$))
        | (?<![\w-])--?[\w-]{{0,30}}{_NAME}[ ](?!-|(?:flag|option|argument|parameter|to|is|and|or|with)\b)
        | (?:pass(?:word|phrase|code)|api[ ]key|token|secret)[ ](?:is|was):?[ ](?:(?=["'])|{_NOT_A_WORD})
        | (?:bearer[ ](?=\S{{0,99}}[0-9=])(?=[\w.~+/=-]{{12}})|basic[ ](?=[a-z0-9+/]{{8,999}}=))
    )({_QUOTED}(?!\[redacted\])(?:(?!&\w{{1,30}}=)[^\s"',}}])+)"""
)
# A header or an XML element, whose value may have spaces.
_REST_OF_LINE = re.compile(
    r"(?im)((?:\b(?:authorization|cookie)|\bpass(?:word|phrase)): ?|<(?:password|secret|token|api_?key)>)"
    r"(?!\[redacted\])[^\s\"'<][^\n\"'<]{0,4000}"
)
# Private keys, and the tokens that their issuers give a telling prefix.
_KNOWN_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:sk-(?=[\w-]{0,99}[0-9A-Z])[\w-]{20,}|[sr]k_(?:live|test)_\w{10,}|whsec_\w{20,}|gh[pousr]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{15,}|xox[a-z]-[\w-]{10,}|xapp-[\w-]{10,}|(?:AKIA|ASIA)[0-9A-Z]{16}"
    r"|AIza[\w-]{30,}|ya29\.[\w-]{20,}|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}|SG\.[\w-]{16,}\.[\w-]{16,}"
    r"|wst_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
)
# `://user:password@`, and curl's `-u user:password`.
_USER_AND_PASSWORD = re.compile(
    r"(://[^\s:/@]{0,200}:|(?<!\S)(?:-u|--user)[ =](?![0-9$])[^\s:]{1,200}:(?=\S))"
    r"((?![0-9]+/)\S{1,200}(?=@)|(?<!/)[^\s/@]+(?!\S))"
)
_URL_SIGNATURE = re.compile(r"(?i)([?&](?:key|sig|signature|x-amz-signature)=)[\w%+/=.-]{12,}")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,}")
_PHONE = re.compile(
    r"(?<![\w+.-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|\(?0\d{1,4}\)?[ /-]\d{3,4}[ -]?\d{3,4}|0\d(?:[ .]\d\d){4})(?![\w-]|\.\d)"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-])")

_NAME_KEYS = ("name", "key", "Name", "Key")  # as in {"name": "API_TOKEN", "value": "..."}

# A shorter secret is not masked where it is repeated, since it would match ordinary text.
_SHORTEST_REPEATED = 4
_SHORTEST_REPEATED_WORD = 7
_MOST_REMEMBERED = 100


class Redactor:
    """Masks the text of one record. It remembers the secrets that it finds by name, and masks their repeats too."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._secrets: set[str] = set()

    def text(self, text: str) -> str:
        text = text.encode(errors="backslashreplace").decode()  # a lone surrogate could not be stored
        if callable(self._rules):
            masked = self._rules(text)
            if not isinstance(masked, str):
                raise InvalidInput("The `redact` function did not return text.", "have it take and return a `str`.")
            return masked
        if self._rules == "none":
            return text
        text = self._mask_secrets(text)
        if self._rules == "pii":
            text = _CARD.sub(_mask_card, text)
            text = _EMAIL.sub("[e-mail]", text)
            text = _PHONE.sub("[phone]", text)
        return text

    def value(self, value: Any) -> Any:
        """The same for JSON data. It takes two passes, since a secret's repeat may come before its name."""
        masked = self._mask_value(value, is_secret=False)
        if self._secrets:
            masked = self._mask_value(masked, is_secret=False)
        return masked

    def _mask_secrets(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if secret in text:
                text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text)
        text = _KNOWN_SHAPES.sub(MASK, text)
        text = _USER_AND_PASSWORD.sub(_mask_password, text)
        text = _URL_SIGNATURE.sub(rf"\1{MASK}", text)
        text = _REST_OF_LINE.sub(rf"\1{MASK}", text)
        return _NAMED_VALUE.sub(self._mask_named_value, text)

    def _mask_named_value(self, match: re.Match[str]) -> str:
        name, value = match[1], match[2]
        quote = value[0] if value[0] in "\"'" else ""
        self._remember(value.strip("\\\"'"))
        return f"{name}{quote}{MASK}{quote}"

    def _mask_value(self, value: Any, *, is_secret: bool) -> Any:
        """`is_secret` says that the value, or something that contains it, has a secret's name."""
        if isinstance(value, dict):
            return self._mask_dict(value, is_secret=is_secret)
        if isinstance(value, list):
            return self._mask_list(value, is_secret=is_secret)
        if is_secret and value not in (None, "", True, False, MASK):
            self._remember(str(value))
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
        if len(secret) >= shortest and len(self._secrets) < _MOST_REMEMBERED and secret not in MASK:
            self._secrets.add(secret)


@functools.lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _mask_password(match: re.Match[str]) -> str:
    is_a_port = match[1].startswith("://") and not match.string.startswith("@", match.end())
    return match[0] if is_a_port else match[1] + MASK


def _mask_card(match: re.Match[str]) -> str:
    return "[card]" if _passes_luhn_check(match[0]) else match[0]


def _passes_luhn_check(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    doubled = [2 * digit for digit in digits[1::2]]
    total = sum(digits[::2]) + sum(value // 10 + value % 10 for value in doubled)
    return total % 10 == 0
