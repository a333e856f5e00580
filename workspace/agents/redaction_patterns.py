"""What a secret and personal data look like in text, and what cannot be a secret whatever its name."""

from __future__ import annotations

import re

from workspace.agents.redaction_scanning import Clue, Pattern

# Whoever widens a pattern must widen its clues, or it will not be tried. A test compares the two.

# A name counts by its end, so that `api_token` does and `max_tokens` or `token_count` does not.
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)s?|(?<=[a-z_-])pwd|[_-]pass|secrets?|token|authori[sz]ation|credentials?|cookie"
    r"|(?:api|access|secret|private|signing|account|auth)[ _-]?key(?:s|_base)?)"
)
SECRET_NAME = re.compile(rf"(?i)(?:{_NAME}|(?<![a-z])(?:auth|pass|pwd|(?:api|auth|access)[_-]?tokens))$")

_NOT_A_WORD = r"(?=\S{0,99}[0-9_!@\#$%&*+=/])"  # in prose, a plain word follows the name
_QUOTED = r""""(?:[^"\\\n]|\\.){1,999}"|'[^'\n]{1,999}'|\\"[^"\n]{1,999}"|"""
_ASSIGNED = r"""\\?["']?[ \t]{0,9}[:=]"""

# A secret's name and its value. The five ways: `name=`, `name:`, `--name `, `the name is `, and `Bearer `.
NAMED_VALUE = Pattern(
    rf"""(?ix)(
        {_NAME}\\?["']?[ \t]{{0,9}}(?:=>|:=|=(?!=))[ \t]{{0,9}}
        | {_NAME}\\?["']?:[ \t]{{0,9}}(?:(?=["'\\])|{_NOT_A_WORD}|(?=\S{{1,99}}$))
        | (?<![\w-])--?[\w-]{{0,30}}{_NAME}[ ](?!-|(?:flag|option|argument|parameter|to|is|and|or|with)\b)
        | (?:pass(?:word|phrase|code)|api[ ]key|token|secret)[ ](?:is|was):?[ ](?:(?=["'])|{_NOT_A_WORD})
        | (?:bearer[ ](?=\S{{0,99}}[0-9=])(?=[\w.~+/=-]{{12}})|basic[ ](?=[a-z0-9+/]{{8,999}}=))
    )({_QUOTED}(?!\[redacted\])(?:(?!&\w{{1,30}}=)[^\s"',}}])+)""",
    Clue(rf"p(?:ass(?:word|wd|phrase|code)?s?|wd)(?:{_ASSIGNED}| is| was)", reach=1),
    Clue(rf"k(?:en|ie|ey(?:s|_base)?)(?:{_ASSIGNED}| is| was)", reach=len("account_")),
    Clue(rf"cre(?:ts?|dentials?)(?:{_ASSIGNED}| is| was)", reach=len("se")),
    Clue(rf"uthori[sz]ation{_ASSIGNED}", reach=len("a")),
    Clue(r"-(?<![\w-]-)[\w?-]{0,45}?(?:pass|pwd|secret|token|authori|credential|cookie| ?key)"),
    Clue(r"b(?:earer|asic) "),
)
# A header or an XML element, whose value may have spaces.
REST_OF_LINE = Pattern(
    r"(?im)((?:\b(?:authorization|cookie)|\bpass(?:word|phrase)): ?|<(?:password|secret|token|api_?key)>)"
    r"(?!\[redacted\])[^\s\"'<][^\n\"'<]{0,4000}",
    Clue(r":(?:(?<=[nde]:)(?:(?<=ization:)|(?<=cookie:)|(?<=password:)|(?<=phrase:)))", reach=len("authorization")),
    Clue(r"<(?:password|secret|token|api_?key)>"),
)
# Private keys, and the tokens that their issuers give a telling prefix.
KNOWN_SHAPES = Pattern(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:sk-(?=[\w-]{0,99}[0-9A-Z])[\w-]{20,}|[sr]k_(?:live|test)_\w{10,}|whsec_\w{20,}|gh[pousr]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{15,}|xox[a-z]-[\w-]{10,}|xapp-[\w-]{10,}|(?:AKIA|ASIA)[0-9A-Z]{16}"
    r"|AIza[\w-]{30,}|ya29\.[\w-]{20,}|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}|SG\.[\w-]{16,}\.[\w-]{16,}"
    r"|wst_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+",
    Clue(r"-(?:----begin |(?<=sk-)|(?<=glpat-)|(?<=xox.-)|(?<=xapp-)|(?<=pypi-))", reach=len("glpat")),
    Clue(
        r"_(?:(?<=[sr]k_)|(?<=hf_)|(?<=gh._)|(?<=npm_)|(?<=wst_)|(?<=whsec_)|(?<=github_))[\w?]{14}",
        reach=len("github"),
    ),
    Clue(r"i(?:za|a(?<=a[ks]ia))[\w?-]{16}", reach=len("as")),
    Clue(r"y(?:a29\.|j(?<=eyj))", reach=len("e")),
    Clue(r"g\.(?<=sg\.)[\w?-]{16}", reach=len("s")),
    Clue(r"/services/(?<=slack\.com/services/)", reach=-len("/services/")),
)
# `://user:password@`, and curl's `-u user:password`.
USER_AND_PASSWORD = Pattern(
    r"(://[^\s:/@]{0,200}:|(?<!\S)(?:-u|--user)[ =](?![0-9$])[^\s:]{1,200}:(?=\S))"
    r"((?![0-9]+/)\S{1,200}(?=@)|(?<!/)[^\s/@]+(?!\S))",
    Clue(r"://[^ \n:/@]{0,200}:"),
    Clue(r"-(?:u|-user)[ =]"),
)
URL_SIGNATURE = Pattern(
    r"(?i)([?&](?:key|sig|signature|x-amz-signature)=)[\w%+/=.-]{12,}",
    Clue(r"=(?:(?<=key=)|(?<=sig=)|(?<=signature=))[\w?%+/=.-]{12}", reach=len("?x-amz-signature")),
)
SECRETS = (KNOWN_SHAPES, USER_AND_PASSWORD, URL_SIGNATURE, REST_OF_LINE, NAMED_VALUE)

EMAIL = Pattern(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,}",
    Clue(r"@[\w?-]{1,63}\.", reach=64),
)
PHONE = Pattern(
    r"(?<![\w+.-])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|\(?0\d{1,4}\)?[ /-]\d{3,4}[ -]?\d{3,4}|0\d(?:[ .]\d\d){4})(?![\w-]|\.\d)",
    Clue(r"\+\d"),
    *(Clue(rf"{gap}(?<=\d{{3}}{gap})\d{{4}}", reach=len("1 (212) 555")) for gap in (" ", r"\.", "-")),
    Clue(r"0(?<!\d0)\d(?:\d{0,3}\)?[ /-]\d{3}|[ .]\d\d[ .])", reach=len("(")),
)
CARD = Pattern(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-])", Clue(r"[2-6]\d\d\d(?:[ -]?\d){9}"))
PERSONAL = (CARD, EMAIL, PHONE)
OTHER_DIGIT = re.compile(r"[^\D0-9]")
"""A digit of another script, which the clues to numbers do not see."""

_HARMLESS = r"""(?:
    (?i:true|false|null|none|nil|undefined|yes|no|on|off|enabled|disabled|required|optional|unset|n/a) | [01]
    | str|string|bytes|int|bool|boolean|SecretStr|Optional\[str\]  # a type
    | (?i:</?(?:s|eos|bos|pad|unk|sep|cls|mask|(?:start|end)_of_[a-z]{1,9})>|\[(?:eos|bos|pad|unk|sep|cls|mask)\])
    | <\|[a-z_]{1,30}\|>  # with the line above, a tokenizer's special tokens
    | (?i:<(?:(?:your|my|the|api|access|auth|token|key|secret|password|here|hidden|redacted)[ _-]?){1,5}>)
    | \*{3,40} | \.\.\.  # with the line above, what stands in for a secret
    | \$\{[A-Z][A-Z0-9_]{0,60}\}? | \$[A-Z]{1,20}(?:_[A-Z]{1,20}){1,5}  # where a secret is read from
    | os\.environ\[ | os\.(?:environ\.get|getenv)\( | process\.env\.[A-Z][A-Z0-9_]{0,60}
)"""
_WHOLLY_HARMLESS = re.compile(rf"(?x)(?:(?:Bearer|Basic)[ ])?{_HARMLESS}(?:[.;`)\]]{{0,3}}|,)\s{{0,9}}")
_HARMLESS_MEMBER = re.compile(rf"(?x){_HARMLESS},[ ]?\w{{1,60}}:[ ]")


def cannot_be_a_secret(value: str) -> bool:
    """Whether the whole value is a switch, a type, a placeholder or the name of a variable."""
    return bool(_WHOLLY_HARMLESS.fullmatch(value))


def is_harmless_member(rest_of_line: str) -> bool:
    """Whether such a value is followed by the next member of a mapping, as in `null, user: ann`."""
    return bool(_HARMLESS_MEMBER.match(rest_of_line))
