"""Running another command in the foreground."""

import contextlib
import errno
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import typer
from workspace.cli import output

# The variables that cmd.exe has of its own.
_CMD_VARIABLES = re.compile(
    r"cd|date|time|random|errorlevel|prompt|comspec|pathext|cmd\w+|highestnumanodenumber|__\w+__|=.*", re.IGNORECASE
)


@contextlib.contextmanager
def running(
    command: list[str], on_failure: Callable[[str, int], None] | None = None, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a command and outlive it, so that its output is stored and its lock is held to the end."""
    try:
        child = subprocess.Popen(_for_windows(command) if sys.platform == "win32" else command, **options)
    except OSError as error:
        shell = 'cmd /c "..."' if sys.platform == "win32" else "sh -c '...'"
        output.remark(f"Cannot run {command[0]}: {error.strerror}.\nhint: for pipes and the like, use `{shell}`.")
        code = 127 if isinstance(error, FileNotFoundError) else 126
        if on_failure:
            on_failure(str(error.strerror), code)
        raise typer.Exit(code) from None
    previous_handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),  # the terminal sends it to the child too
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
    }
    try:
        with child:
            yield child
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _for_windows(command: list[str]) -> list[str] | str:
    """The command as Windows can start it. It finds only `.exe` files by itself, and `npm` is `npm.cmd`."""
    program = _find_on_windows(command[0])
    if program is None or not program.lower().endswith((".cmd", ".bat")):
        return command
    # A batch file is run by cmd.exe, which would obey `&` in arguments that are quoted in the usual way.
    shell = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    words = " ".join(map(_quoted_for_cmd, [program, *command[1:]]))
    # Nothing keeps it from putting a variable's value in the place of `%NAME%`.
    for name in re.findall(r"%(?=([^%:]+)(?::[^%]*)?%)", words):
        if name.upper() in os.environ or _CMD_VARIABLES.fullmatch(name):
            raise OSError(errno.EINVAL, f"a batch file cannot be given %{name}% as text")
    return f'"{shell}" /d /e:on /v:off /s /c "{words}"'


def _find_on_windows(name: str) -> str | None:
    """Unlike `shutil.which`, this leaves out the current folder, in which an agent may have put a `git.cmd`."""
    extensions = (".com", ".exe", ".bat", ".cmd")
    names = [name] if name.lower().endswith(extensions) else [name + extension for extension in extensions]
    folders = [""] if os.path.dirname(name) else [folder.strip('"') for folder in os.get_exec_path() if folder]
    candidates = (os.path.join(folder, one) for folder in folders for one in names)
    return next((os.path.abspath(file) for file in candidates if os.path.isfile(file)), None)


def _quoted_for_cmd(argument: str) -> str:
    if "\n" in argument or "\r" in argument:
        raise OSError(errno.EINVAL, "a batch file cannot be given an argument with a line break")
    if re.fullmatch(r"[\w./:@+\\-]+", argument):
        return argument
    text = re.sub(r'(\\+)(?="|$)', r"\1\1", argument).replace('"', '""')
    return f'"{text}"'


def exit_code(child: "subprocess.Popen[bytes]") -> int:
    """As a shell gives it: 128 plus the signal, if one ended the command."""
    code = child.wait()
    return 128 - code if code < 0 else code
