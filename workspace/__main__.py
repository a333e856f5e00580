"""The `workspace` command, which is also `python -m workspace`."""

import gc
import sys


def main() -> None:
    gc.disable()  # imports leave no garbage, and a hook is over in a moment
    if sys.argv[1:3] == ["hooks", "run"] and len(sys.argv) > 3 and not sys.argv[3].startswith("-"):
        # Hooks run around every call of a tool, and building the command line would double their time.
        from workspace.hooks import entry

        entry.main(sys.argv[3])
        gc.freeze()  # or Python would look for garbage on its way out
    else:
        from workspace.cli import main as command_line

        command_line.main()


if __name__ == "__main__":
    main()
