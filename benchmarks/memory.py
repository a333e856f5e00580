"""How well and how quickly memory is searched.

Recall needs the Berkeley Function Calling Leaderboard's multi-turn set (Apache-2.0, by the Gorilla team at UC Berkeley)
as calls.jsonl and requests.jsonl in the folder `bfcl` beneath SAMPLES.
"""

import ast
import json
import random
import statistics
import time

import texts
from timing import SAMPLES, run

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


def speed(folder):
    chance = random.Random(1)
    with Workspace(folder, durable=False) as ws:
        lines = [line for number in range(2000) for line in texts.text(number).splitlines()[1:-1]]
        for number in range(100_000):
            ws.memory.store(lines[number % len(lines)])
        ws.memory.search("first")
        times = []
        for _ in range(300):
            query, start = " ".join(chance.sample(chance.choice(lines).split(), 4)), time.perf_counter()
            assert ws.memory.search(query)
            times.append(1000 * (time.perf_counter() - start))
        median, high = statistics.median(times), sorted(times)[284]
        print(f"Among 100,000 memories: median {median:.1f} ms, 95th percentile {high:.1f} ms")


if __name__ == "__main__":
    run(recall, speed)
