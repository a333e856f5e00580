import json
import random
import re

import pytest

from workspace import InvalidInput
from workspace.agents import redaction_patterns as patterns
from workspace.agents.redaction import Redactor
from workspace.agents.redaction_scanning import Scan

SECRETS = [
    ({"headers": [["X-Api-Key", "hunter2!"]], "env": [{"name": "DB_PASSWORD", "value": "xyzzy"}]}, "hunter2!|xyzzy"),
    ({"api_keys": ["hunter2!"], "text": "DB_PASS=xyzzy <password>plugh</password>"}, "hunter2!|xyzzy|plugh"),
    ({"text": "Cookie: a=1; session=xyzzy\nAuthorization: Digest plugh\npassword=ab&cd;efgh"}, "xyzzy|plugh|efgh"),
    ({"url": "postgres://u:pa/xyzzy@h/db", "text": "password: correct horse plugh"}, "xyzzy|plugh"),
    ({"api_key": "hunter2!"}, "hunter2!"),
    ({"headers": {"X-Auth-Token": "hunter2!"}, "echo": "got hunter2!"}, "hunter2!"),
    ({"command": ["deploy", "--password", "hunter2!"]}, "hunter2!"),
    ({"command": "curl -u me:hunter2! -H 'Authorization: Bearer abc.def.12345' x"}, "hunter2!|abc.def"),
    ({"url": "postgres://app:hunter2!@db:5432/app?sslmode=require"}, "hunter2!"),
    ({"text": 'DB_PASSWORD="hunter2! xyzzy"\nthe password is swordfish9'}, "hunter2!|xyzzy|swordfish9"),
    ({"text": json.dumps({"clientSecret": "hunter2!"})}, "hunter2!"),
    ({"text": f"use ghp_{'a1' * 18} or sk-ant-{'B2' * 20} or AKIA{'A' * 16}"}, "a1a1|B2B2|AAAA"),
    ({"text": "-----BEGIN RSA PRIVATE KEY-----\nhunter2!\n" + "x" * 5000}, "hunter2!"),
]


@pytest.mark.parametrize(("arguments", "secret"), SECRETS)
def test_credentials_are_masked_before_the_first_write(ws, root, arguments, secret):
    ws.actions.record("tool", arguments, arguments)
    ws.memory.store("a note", metadata=arguments)
    written = [file.read_bytes() for file in root.rglob("*") if file.suffix in (".jsonl", ".json", ".md")]
    assert "[redacted]" in str(ws.actions.list()[0].arguments)
    assert len(json.dumps(arguments)) > 4000 or not re.search(secret.encode(), b"".join(written))  # outputs are exact
    assert not re.search(secret, str(ws.actions.list()) + str(ws.memory.list()))


def test_ordinary_text_is_left_alone(ws):
    text = "See http://localhost:8080/a, max_tokens=100, the token is expired, basic authentication, 2024-01-15 10:30"
    text += ". The secret: always test first. if token == 5. Pass the --token flag. docker run -u 1000:1000 PWD=/home"
    arguments = {"max_tokens": 100, "author": "ann@example.org", "text": text, "bypass": "yes"}
    assert ws.actions.record("tool", arguments).arguments == arguments


def test_personal_data_and_rules_of_one_s_own(root, cli, connect):
    text = (
        "Mail ann@example.org, call +49 30 1234567 or (212) 555-0100, card 4111 1111 1111 1111, order 1234567890123456"
    )
    assert connect().memory.store(text).text == text
    cli("init", "--redact", "pii")
    assert (
        connect().memory.store(text).text
        == "Mail [e-mail], call [phone] or [phone], card [card], order 1234567890123456"
    )
    assert connect(redact=str.upper).memory.store("token=a1").text == "TOKEN=A1"
    with pytest.raises(InvalidInput):
        connect(redact="PPI")


def test_masking_merges_no_keys_and_changes_no_result(ws):
    @ws.tool(once=True)
    def log_in(token):
        return {"token": token}

    assert [log_in(token)["token"] for token in ("first1", "second2") * 2] == ["first1", "second2"] * 2
    assert {one.summary for one in ws.actions.list()} == {'{"token": "[redacted]"}'}
    assert ws.search("first1", prefix="_agents") == []


HARMLESS = [
    *("secret: false", "pad_token=<eos>", "next_page_token: null", "Set secret=True.", '{"password": "none"}'),
    *("eos_token='<|endoftext|>'", "sep_token=[SEP]", "bos_token: <s>", "password: null, user: ann", "cookie: no"),
    *("api_key: str", "TOKEN=${GITHUB_TOKEN}", "Authorization: Bearer $API_TOKEN", "--token <your-token>"),
    *('api_key=os.environ["KEY"]', "password=********"),
]


@pytest.mark.parametrize("text", HARMLESS)
def test_what_cannot_be_a_secret_is_kept(text):
    redactor = Redactor("secrets")
    value = {"text": text, "pad_token": "<pad>", "secret": "false", "again": "false <pad>"}
    assert (redactor.value(value), redactor.has_masked) == (value, False)


@pytest.mark.parametrize(
    "text",
    [
        *("password=falsexyzzy", "password=<xyzzy>", "password=$xyzzy", "token=[xyzzy]", "password: no xyzzy here"),
        *("secret=false;token=xyzzy", "password: null, token: xyzzy1", "secret=true token=xyzzy", "TOKEN=${A:-xyzzy}"),
    ],
)
def test_what_only_looks_harmless_is_masked(text):
    assert "xyzzy" not in Redactor("secrets").text(text)


def test_the_caller_is_told_of_masking(ws, caplog):
    assert not (ws.memory.store("secret: false").masked or ws.actions.record("tool", {"a": 1}).masked or caplog.text)
    stored = ws.memory.store("a note", metadata={"token": "hunter22"})
    assert stored.masked and stored.id in caplog.text
    assert ws.memory.update(stored.id, "password=hunter22").masked
    assert ws.actions.record("tool", {}, "password=hunter22").masked


NAMES = (
    "password passwd passphrases passcode db_pwd _pass secrets ſecret token toKen authorİzation authorisation cookie "
    "credentials api_key api-keys account_key_base private key signingkey"
)
SHAPES = (
    "sk- sk_live_ rk_test_ whsec_ ghp_ ghs_ github_pat_ glpat- xoxb- xapp- AKIA ASIA AIza ya29. hf_ npm_ gsk_ pypi- "
    "SG. wst_ eyJ hooks.slack.com/services/ ://me: ?key= &sig= ?X-Amz-Signature= &signature= <password> <apikey>"
)


def test_the_clues_lead_to_every_match():
    """Trying a pattern at its clues must give what trying it everywhere does."""
    chance = random.Random(0)
    pieces = [
        ["", " ", "é", "x_", "--", "-a-b-", " --é-", '"', "\n"],
        [*NAMES.split(), *SHAPES.split(), "api key", "Bearer ", "basic ", "-u me:", "--user=me:", *[""] * 5],
        ["", "", "", "=", ": ", ":", " ", " is ", " was: ", '": "', '\\": \\"', " \t=> ", " := "],
        ["A1" * 8, "A1b2" * 14, "A1é2" * 9, ".".join(["A1b2" * 5] * 3), "abcdefgh=", "-----BEGIN PRIVATE KEY-----"],
        ["", "", " ", "@host", '"'],
    ]
    matched = dict.fromkeys(patterns.SECRETS, 0)
    for _ in range(3000):
        text = "".join(chance.choice(choices) for _ in range(2) for choices in pieces)
        for pattern in patterns.SECRETS:
            scan = Scan(text)
            scan.replace(pattern, lambda _: "#")
            assert scan.text == pattern.exact.sub("#", text)
            matched[pattern] += scan.text != text
    assert min(matched.values()) > 20


def test_the_clues_lead_to_all_personal_data():
    chance = random.Random(0)
    shapes = (
        "+DD DD DDDDDDD|1 (DDD) DDD-DDDD|DDD.DDD.DDDD|(0DD) DDD DDDD|0DDDD/DDDDDDD|0D DD.DD DD DD|4DDD DDDD-DDDD DDDD"
    )
    shapes += f"|é.D@b-D.org|{'a' * 63}D@é.example.de"
    matched = dict.fromkeys(patterns.PERSONAL, 0)
    for _ in range(3000):
        shape = "".join(chance.choice(["", " ", "x", "-"]) + one for one in chance.choices(shapes.split("|"), k=2))
        changed = (chance.choice(["", " ", ".", "-", "D"]) if chance.random() < 0.05 else one for one in shape)
        text = "".join(chance.choice("0012456789") if one == "D" else one for one in changed)
        for pattern in patterns.PERSONAL:
            scan = Scan(text)
            scan.replace(pattern, lambda _: "#")
            assert scan.text == pattern.exact.sub("#", text)
            matched[pattern] += scan.text != text
    assert min(matched.values()) > 20
    for number in ("+49 30 1234567", "+٤٩ ٣٠ ١٢٣٤٥٦٧"):
        assert Redactor("pii").text("call " * 200 + number) == "call " * 200 + "[phone]"


def test_repeats_are_masked_in_long_text():
    secrets = [f"pa$$-{number}-wörd" for number in range(20)]
    filler = "\nnothing to see here" * 6000
    text = " ".join(secrets[::2]) + filler + "".join(f"\npassword={secret}" for secret in secrets)
    assert Redactor("secrets").value([text])[0] == " ".join(["[redacted]"] * 10) + filler + "\npassword=[redacted]" * 20
