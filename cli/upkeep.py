"""Commands that check a workspace."""

import dataclasses

from workspace.cli import output
from workspace.cli.session import Session

from workspace import Corrupt
from workspace.views.excerpt import size_in_words


def verify(session: Session) -> None:
    """Check every line of the log and every byte of content.

    \b
    Example:
      workspace verify
    """
    report = session.ws.verify()
    if session.json:
        output.as_json({"ok": report.ok, **dataclasses.asdict(report)})
    else:
        read = f"Commits: {report.commits:,}. Versions: {report.versions:,} ({size_in_words(report.size)})."
        output.say("\n".join([*report.problems, f"{read} Nothing is damaged." if report.ok else read]))
    if not report.ok:
        raise Corrupt("The workspace is damaged.", "restore what is named from a backup of .workspace/.")
