"""Two agents, in separate processes, hand a large output over by reference.

    python examples/handoff.py [FILE] [--workspace LOCATION]

The researcher's tool returns FILE or, by default, the definitions that Python's parser finds in its library. The
writer finds that output by searching, answers a question with one query and writes a report under a lock. No model is
called: whatever an agent prints stands for what its model would have to read.
"""

import argparse
import ast
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from workspace import Workspace, WorkspaceError


def definitions(scope, file):
    for node in scope.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            lines, summary = node.end_lineno - node.lineno + 1, (ast.get_docstring(node) or "").partition("\n")[0]
            yield {"name": node.name, "file": file, "line": node.lineno, "lines": lines, "summary": summary}
            yield from definitions(node, file)


def standard_library():
    library = Path(sysconfig.get_path("stdlib"))
    for file in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        name = file.relative_to(library)
        if name.with_suffix("").parts[0] in sys.stdlib_module_names:
            yield from definitions(ast.parse(file.read_bytes()), name.as_posix())


def researcher(ws, file):
    @ws.tool(offload_over=0)
    def fetch_dataset():
        """Fetch the dataset for the report."""
        return file.read_bytes() if file else list(standard_library())

    print(fetch_dataset())


def ask(ws, artifact, is_library):
    """Stands in for the model, which would write its query from the preview."""
    if is_library:
        return "Which definition is the longest?", ws.query(artifact, jq="max_by(.lines) | {name, file, lines}")
    if artifact.path.endswith(".json"):
        return "How many items has its longest list?", ws.query(artifact, jq="[.. | arrays | length] | max")
    if artifact.path.endswith((".csv", ".jsonl", ".xlsx", ".parquet")):
        return "How many rows has it?", ws.query(artifact, sql="SELECT count(*) AS n FROM t")
    return "Which lines speak of trouble?", ws.grep("(?i)error|warn", artifact, max_chars=300)


def writer(ws, file):
    hits = ws.search("dataset for the report", prefix="_agents/outputs", limit=100)
    found = max((hit.artifact for hit in hits), key=lambda artifact: artifact.seq)  # the demo may have run before
    print(f"Found {found.ref}: {found.description}")

    question, answer = ask(ws, found, is_library=file is None)
    finding = f"{question}\n{answer.text.strip()}"
    print(finding)

    with ws.lock("report.md", reason="writing the report"):
        report = ws.put("report.md", f"# Report\n\n{finding}\n\nSource: workspace://{found.ref}\n", parents=[found])
    print(f"Wrote {report.path}@{report.version} as {report.ref}")


def hand_over(location):
    seen = 0
    for role in ("researcher", "writer"):
        command = [sys.executable, "-X", "utf8", *sys.argv, "--role", role]
        agent = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
        if agent.returncode:
            sys.exit(agent.returncode)
        print(f"--- what the {role}'s model sees ---\n{agent.stdout}")
        seen += len(agent.stdout)

    with Workspace(location) as ws:
        payload = ws.stat(ws.stat("report.md").parents[0])
        print(f"Payload:            {payload.size:>12,} bytes")
        print(f"Reached the models: {seen:>12,} characters ({seen / max(payload.size, 1):.2%})")
        print(f"\nBrowse the result in {ws.location}, starting with report.md.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument("-w", "--workspace", default=os.environ.get("WORKSPACE_URL", "demo-workspace"))
    parser.add_argument("--role", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.file and not options.file.is_file():
        parser.error(f"there is no file {options.file}")
    if options.role is None:
        return hand_over(options.workspace)
    with Workspace(options.workspace, agent=options.role) as ws:
        return (researcher if options.role == "researcher" else writer)(ws, options.file)


if __name__ == "__main__":
    try:
        main()
    except WorkspaceError as error:
        sys.exit(str(error))
