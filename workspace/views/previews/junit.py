"""A JUnit report: how many tests passed, and then those that did not, each with its line and its message."""

from __future__ import annotations

from dataclasses import dataclass

from workspace.views.excerpt import clipped, counted
from workspace.views.previews.common import Preview, chars_in, lines_that_fit, summary_line
from workspace.views.previews.xml_events import Scanner
from workspace.views.source import Source

_SCANNED_CHARS = 16_000_000


@dataclass
class _Failure:
    line: int
    test: str
    message: str


class _Report(Scanner):
    """Counts the test cases themselves, since the totals that a report states are often missing or wrong."""

    def __init__(self) -> None:
        super().__init__()
        self.tests = 0
        self.skipped = 0
        self.errors = 0  # among the failures
        self.failures: list[_Failure] = []
        self._test = ""
        self._has_failed = False
        self._awaits_message = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        if name in ("testcase", "testsuite"):
            self._test = " ".join(filter(None, [attributes.get("classname"), attributes.get("name")]))
            self._has_failed = False
            if name == "testcase":
                self.tests += 1
        elif name == "skipped":
            self.skipped += 1
        elif name in ("failure", "error") and not self._has_failed:
            self._has_failed = True
            if name == "error":
                self.errors += 1
            self.failures.append(_Failure(self.line, self._test, attributes.get("message", "")[:1000]))
            self._awaits_message = not self.failures[-1].message

    def end(self, name: str) -> None:
        self._awaits_message = False

    def text(self, data: str) -> None:
        if self._awaits_message and data.strip():
            self.failures[-1].message = data.strip()[:1000]
            self._awaits_message = False


def preview(source: Source, budget: int) -> Preview:
    report = _Report()
    report.scan(source.raw, _SCANNED_CHARS)
    failed = f"{len(report.failures) - report.errors:,} failed"
    if report.errors:
        failed += f", {counted(report.errors, 'error')}"
    counts = f"{counted(report.tests, 'test')}, {failed}, {report.skipped:,} skipped"
    summary = summary_line(source, "JUnit report", counts, report.caveat)
    budget -= len(summary) + 1
    message_chars = min(400, max(80, budget // max(1, len(report.failures)) - 100))
    lines = [
        f"{one.line}: {clipped(one.test, 120)}: {clipped(' '.join(one.message.split()), message_chars)}"
        for one in report.failures[:100]
    ]
    if chars_in(lines) > budget or len(lines) < len(report.failures):
        lines = lines_that_fit(lines, budget - 20)
        lines.append(f"+{len(report.failures) - len(lines):,} more")
    return Preview("\n".join([summary, *lines]), "read it by lines, or grep <(failure|error) with context")
