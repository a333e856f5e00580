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
_UNUSUAL = r"(?=\S{0,99}[0-9_!@\#$%&*+=/])"  # in prose, an ordinary word follows the name
_QUOTED = r""""(?:[^"\\\n]|\\.){1,999}"|'[^'\n]{1,999}'|\\"[^"\n]{1,999}"|"""
_NAMED = re.compile(
    rf"""(?ix)(
        {_NAME}\\?["']?[ \t]{{0,9}}(?:=>|:=|=(?!=))[ \t]{{0,9}}
        | {_NAME}\\?["']?:[ \t]{{0,9}}(?:(?=["'\\])|{_UNUSUAL}|(?=\S{{1,99}}$))
        | (?<![\w-])--?[\w-]{{0,30}}{_NAME}[ ](?!-|(?:flag|option|argument|parameter|to|is|and|or|with)\b)
        | (?:pass(?:word|phrase|code)|api[ ]key|token|secret)[ ](?:is|was):?[ ](?:(?=["'])|{_UNUSUAL})
        | (?:bearer[ ](?=\S{{0,99}}[0-9=])(?=[\w.~+/=-]{{12}})|basic[ ](?=[a-z0-9+/]{{8,999}}=))
    )({_QUOTED}(?!\[redacted\])(?:(?!&\w{{1,30}}=)[^\s"',}}])+)"""
)
_TO_THE_END = re.compile(
    r"(?im)((?:\b(?:authorization|cookie)|\bpass(?:word|phrase)): ?|<(?:password|secret|token|api_?key)>)"
    r"(?!\[redacted\])[^\s\"'<][^\n\"'<]{0,4000}"
)
_A_PAIR = ("name", "key", "Name", "Key")
_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:sk-(?=[\w-]{0,99}[0-9A-Z])[\w-]{20,}|[sr]k_(?:live|test)_\w{10,}|whsec_\w{20,}|gh[pousr]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{15,}|xox[a-z]-[\w-]{10,}|xapp-[\w-]{10,}|(?:AKIA|ASIA)[0-9A-Z]{16}"
    r"|AIza[\w-]{30,}|ya29\.[\w-]{20,}|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}|SG\.[\w-]{16,}\.[\w-]{16,}"
    r"|wst_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
)
_IN_A_URL = re.compile(
    r"(://[^\s:/@]{0,200}:|(?<!\S)(?:-u|--user)[ =](?![0-9$])[^\s:]{1,200}:(?=\S))"
    r"((?![0-9]+/)\S{1,200}(?=@)|(?<!/)[^\s/@]+(?!\S))"
)
_SIGNED = re.compile(r"(?i)([?&](?:key|sig|signature|x-amz-signature)=)[\w%+/=.-]{12,}")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,}")
_PHONE = re.compile(
    r"(?<![\w+.-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|\(?0\d{1,4}\)?[ /-]\d{3,4}[ -]?\d{3,4}|0\d(?:[ .]\d\d){4})(?![\w-]|\.\d)"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-])")
_SHORTEST_ECHO, _SHORTEST_WORD = 4, 7


class Redactor:
    """For one record. A value that is masked for its name is also masked where the record repeats it."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._known: set[str] = set()

    def text(self, text: str) -> str:
        text = text.encode(errors="backslashreplace").decode()
        if callable(self._rules):
            if not isinstance(masked := self._rules(text), str):
                raise InvalidInput("The `redact` function did not return text.", "have it take and return a `str`.")
            return masked
        if self._rules == "none":
            return text
        for secret in sorted(self._known, key=len, reverse=True):
            text = (
                re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text) if secret in text else text
            )
        text = _SIGNED.sub(rf"\1{MASK}", _IN_A_URL.sub(_after_a_user, _SHAPES.sub(MASK, text)))
        text = _NAMED.sub(self._after_a_name, _TO_THE_END.sub(rf"\1{MASK}", text))
        if self._rules == "pii":
            text = _CARD.sub(lambda found: "[card]" if _is_a_card(found[0]) else found[0], text)
            text = _PHONE.sub("[phone]", _EMAIL.sub("[e-mail]", text))
        return text

    def value(self, value: Any) -> Any:
        """The same for JSON data. It is gone through twice, since a repetition may come before the name."""
        masked = self._value(value, is_secret=False)
        return self._value(masked, is_secret=False) if self._known else masked

    def _value(self, value: Any, *, is_secret: bool) -> Any:
        if isinstance(value, dict):
            names = [self.text(name) for name in value]
            distinct = names if len(set(names)) == len(names) else [f"{name} {n}" for n, name in enumerate(names, 1)]
            is_pair = any(isinstance(label := value.get(name), str) and self._names(label) for name in _A_PAIR)
            secret = {name for name in value if is_secret or self._names(name) or (is_pair and name.lower() == "value")}
            inner = (self._value(one, is_secret=name in secret) for name, one in value.items())
            return dict(zip(distinct, inner, strict=True))
        if isinstance(value, list):  # in a command or a pair, the name is the item before
            flags = [
                False,
                *(
                    isinstance(one, str)
                    and (one.startswith("-") or len(value) == 2)
                    and " " not in one
                    and self._names(one)
                    for one in value
                ),
            ]
            return [self._value(one, is_secret=is_secret or flag) for one, flag in zip(value, flags, strict=False)]
        if is_secret and value not in (None, "", True, False, MASK):
            self._learn(str(value))
            return MASK
        if (
            self._rules == "pii"
            and isinstance(value, int)
            and 10**12 < value < 10**19
            and self.text(str(value)) == "[card]"
        ):
            return "[card]"
        return self.text(value) if isinstance(value, str) else value

    def _names(self, name: str) -> bool:
        return self._rules in ("secrets", "pii") and _is_secret_name(name[-60:])

    def _learn(self, secret: str) -> None:
        if (
            len(secret) >= (_SHORTEST_WORD if secret.isalpha() else _SHORTEST_ECHO)
            and len(self._known) < 100
            and secret not in MASK
        ):
            self._known.add(secret)

    def _after_a_name(self, found: re.Match[str]) -> str:
        quote = found[2][0] if found[2][0] in "\"'" else ""
        self._learn(found[2].strip("\\\"'"))
        return f"{found[1]}{quote}{MASK}{quote}"


@functools.lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _after_a_user(found: re.Match[str]) -> str:
    is_a_port = found[1].startswith("://") and not found.string.startswith("@", found.end())
    return found[0] if is_a_port else found[1] + MASK


def _is_a_card(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
