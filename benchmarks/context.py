"""The characters that reach a model which answers one question about each of some real outputs.

Here that is the tool's reference with its preview, and the result of one call. A store that returns whole values passes
on the whole text. deepagents gets the benefit of the doubt: only the lines of the best literal grep are counted.
"""

import sys
import tempfile

from deepagents.backends import FilesystemBackend
from timing import SAMPLES, row, table

from workspace import Workspace

# The file, the question, our call, a part of the right answer, and the literal whose lines are enough to work it out.
QUESTIONS = [
    ("org_repos.json", "the most forked repository", {"jq": "max_by(.forks).name"}, "job-dsl-plugin", '"forks":'),
    ("replicasets.json", "how many replica sets", {"jq": ".items | length"}, "12", '"observedGeneration":'),
    (
        "earthquakes.json",
        "the strongest",
        {"jq": ".features | max_by(.properties.mag).properties.place"},
        "Hualian",
        "mag",
    ),
    ("citm_catalog.json", "how many performances", {"jq": ".performances | length"}, "243", '"eventId"'),
    (
        "gsm8k_test.jsonl",
        "how many about ducks",
        {"sql": "SELECT count(*) FROM t WHERE question LIKE '%duck%'"},
        "3",
        "duck",
    ),
    ("birdstrikes.csv", "the total cost", {"sql": 'SELECT sum("Cost Total $") FROM t'}, "40545276", ","),
    (
        "ergebnisse_2021.csv",
        "one party's share",
        {"sql": "SELECT Prozent FROM t WHERE Gebietsart = 'Bund' AND Gruppenname = 'SPD' AND Stimme = 2"},
        "25.742707",
        "Bundesgebiet;;;Partei;SPD",
    ),
    ("controller.log", "how many warnings", {"pattern": "WARN", "max_chars": 500}, "56", "WARN"),
    ("federal-register-2020-17221.pdf", "the docket's number", {"pattern": r"^\[Docket No"}, "0686", None),
    (
        "pollster-stats-full.xlsx",
        "how many are graded A+",
        {"sql": "SELECT count(*) FROM t WHERE \"538 Grade\" = 'A+'"},
        "4",
        None,
    ),
    ("performance_analyzer_format.docx", "what it says of the schema", {"lines": "26-27"}, "schema", None),
]

if __name__ == "__main__":
    if not (folder := SAMPLES / "outputs").is_dir():
        print("No sample outputs; SAMPLES names their folder.")
        sys.exit()
    table("output", "question", "a workspace", "deepagents' best grep", "the whole value")
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch) as ws:
        for name, question, call, right, literal in QUESTIONS:
            reference = ws.offload("fetch", folder / name)
            if "pattern" in call:
                answer = ws.grep(target_or_prefix=reference, **call)
            else:
                answer = (ws.read if "lines" in call else ws.query)(reference, **call)
            assert right in str(answer).partition("\n")[2], answer
            theirs = ["no text"] * 2
            if literal:
                matches = FilesystemBackend(folder, virtual_mode=True).grep(literal, glob=name).matches
                sizes = sum(len(match["text"]) + 1 for match in matches), len((folder / name).read_bytes().decode())
                theirs = [f"{size:,}" for size in sizes]
            row(name, question, f"{len(reference) + len(str(answer)):,}", *theirs)
