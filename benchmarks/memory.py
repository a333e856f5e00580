"""How well and how quickly memory is searched, and what redaction costs.

Recall needs two public sets beneath SAMPLES. The folder `bfcl` has the Berkeley Function Calling Leaderboard's
multi-turn set (Apache-2.0, by the Gorilla team at UC Berkeley) as calls.jsonl and requests.jsonl. The folder `locomo`
has conversations of LoCoMo (CC BY-NC 4.0, by Maharana, Lee, Tulyakov, Bansal, Barbieri and Fang) in any .json files.
"""

import ast
import itertools
import json
import random
import re
import statistics
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import texts
from timing import SAMPLES, in_words, medians, row, run, table

from workspace import Workspace


def record_calls(ws, folder):
    """Records each distinct call, and returns the requests, each with the ids of the actions that it should find."""
    calls, requests = (
        [*map(json.loads, (folder / name).read_text().splitlines())] for name in ("calls.jsonl", "requests.jsonl")
    )
    ids, turns = {}, []
    for answer, request in zip(calls, requests, strict=True):
        for made, messages in zip(answer["ground_truth"], request["question"], strict=True):
            for text in made:
                if text not in ids:
                    call = ast.parse(text, mode="eval").body
                    named = [*enumerate(call.args), *((keyword.arg, keyword.value) for keyword in call.keywords)]
                    arguments = {str(name): ast.literal_eval(value) for name, value in named}
                    ids[text] = ws.actions.record(call.func.id, arguments).id
            turns += [(" ".join(message["content"] for message in messages), {ids[text] for text in made})] * bool(made)
    return turns


def recall(folder):
    if not (SAMPLES / "bfcl").is_dir():
        return print("No sample data for recall; SAMPLES names its folder.")
    with Workspace(folder, durable=False) as ws, Workspace(folder, semantic=True) as fused:
        turns = record_calls(ws, SAMPLES / "bfcl")
        for name, handle in (("by words", ws), ("fused", fused)):
            found = (
                len(own & {one.id for one in handle.memory.search(text, limit=10)}) / len(own) for text, own in turns
            )
            print(f"Recall at 10 of {len(turns)} requests, {name}: {statistics.mean(found):.3f}")
    return None


def sessions(conversation):
    """Each session's name, time and turns."""
    for name, turns in conversation.items():
        if isinstance(turns, list):
            said = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            yield name, said, turns


def store_turns(ws, sample, user, in_context):
    """Stores a memory a turn, and returns the questions, each with the ids of the memories that answer it."""
    ids = {}
    for name, said, turns in sessions(sample["conversation"]):
        context = {"time": said, "thread": name} if in_context else {}
        for turn in turns:
            ids[turn["dia_id"]] = ws.memory.store(f"{turn['speaker']}: {turn['text']}", user_id=user, **context).id
    questions = []
    for one in sample["qa"]:
        evidence = {ids[name] for name in re.findall(r"D\d+:\d+", " ".join(one["evidence"])) if name in ids}
        if evidence and one["category"] != 5:  # those of that category have no answer
            questions.append((one["question"], evidence))
    return questions


def conversations(folder):
    samples = [one for file in sorted(SAMPLES.glob("locomo/*.json")) for one in json.loads(file.read_bytes())]
    if not samples:
        return print("No sample data for conversations; SAMPLES names its folder.")
    table("recall at 10", "questions", "by words", "fused")
    for title, in_context in (("texts alone", False), ("with threads and times", True)):
        place = f"{folder}/{in_context}"
        with Workspace(place, durable=False) as ws, Workspace(place, semantic=True) as fused:
            asked = {one["sample_id"]: store_turns(ws, one, one["sample_id"], in_context) for one in samples}
            figures = []
            for handle in (ws, fused):
                found = [
                    len(evidence & {one.id for one in handle.memory.search(text, user_id=user, limit=10)})
                    / len(evidence)
                    for user, questions in asked.items()
                    for text, evidence in questions
                ]
                figures.append(f"{statistics.mean(found):.3f}")
            row(title, len(found), *figures)
    return None


def speed(folder):
    lines = [line for number in range(2000) for line in texts.text(number).splitlines()[1:-1]]
    for title, thread_length in (("in no thread", None), ("in threads of 20", 20)):
        chance = random.Random(1)
        with Workspace(f"{folder}/{thread_length}", durable=False) as ws:
            for number in range(100_000):
                thread = f"talk {number // thread_length}" if thread_length else None
                ws.memory.store(lines[number % len(lines)], thread=thread)
            ws.memory.search("first")
            times = []
            for _ in range(300):
                query, start = " ".join(chance.sample(chance.choice(lines).split(), 4)), time.perf_counter()
                assert ws.memory.search(query)
                times.append(1000 * (time.perf_counter() - start))
            median, high = statistics.median(times), sorted(times)[284]
            print(f"Among 100,000 memories {title}: median {median:.1f} ms, 95th percentile {high:.1f} ms")


def redaction(folder):
    """Recording a call with 1 MB of arguments, beside the same with no redaction. Neither waits for the disk."""
    prose = "\n".join(map(texts.text, range(245)))[:1_000_000]
    line = "2024-05-08 14:30:{:02} INFO [worker-{}] GET https://example.org/api/v1/items?page={}&sort=created_at 200\n"
    log = "".join(line.format(number % 60, number % 8, number) for number in range(10_000))[:1_000_000]
    source = "".join(file.read_text("utf-8") for file in sorted(Path(__file__).parents[1].glob("workspace/**/*.py")))
    cases = {
        "prose": prose,
        "a log": log,
        "a log with a password": f"{log}\npassword=hunter22",
        "a log with 100 passwords": log + "".join(f"\npassword=hunter{number}x" for number in range(100)),
        "this project's source": (source * 2)[:1_000_000],
        "4,000 objects": [{"id": at, "key": f"k{at}", "text": prose[at : at + 220]} for at in range(0, 800_000, 200)],
    }
    numbers = itertools.count()

    def record(ws, argument):
        unique = f"{next(numbers)} {argument}" if isinstance(argument, str) else [next(numbers), *argument]
        ws.actions.record("tool", {"data": unique})

    table("1 MB of", "no redaction", "`secrets`", "ratio", "`pii`")
    handles = [Workspace(folder, durable=False, redact=rules) for rules in ("none", "secrets", "pii")]
    for name, argument in cases.items():
        bare, masked, personal = medians(*(partial(record, ws, argument) for ws in handles), rounds=9)
        row(name, in_words(bare), in_words(masked), f"{masked / bare:.1f}", in_words(personal))
    for ws in handles:
        ws.close()


if __name__ == "__main__":
    run(recall, conversations, speed, redaction)
