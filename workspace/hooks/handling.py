"""What happens at each moment of an agent's session."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import re
import time

from workspace.backends.system import user_name
from workspace.hooks import events, guards, shell
from workspace.hooks.clients import CODEX, GEMINI
from workspace.hooks.events import Event
from workspace.hooks.news import News
from workspace.hooks.places import Place
from workspace.hooks.sessions import Sessions, State
from workspace.hooks.tree import Tree
from workspace.mirror.authors import CALL_SECONDS
from workspace.mirror.calls import Call
from workspace.mirror.sync import signing
from workspace.store.ids import REF, token
from workspace.store.model import Artifact
from workspace.views.excerpt import clipped, size_in_words

TURN_SECONDS = 4.0
"""How long an edit keeps others' edits from its files. One that is declined reports no end."""

_WAIT_SECONDS = 20.0
_BATCH_SECONDS = 5.0  # calls that a model makes together begin within this
_FORGOTTEN_SECONDS = 24 * 3600.0
_PROMPT_CHARS = 60
_CUT_OUTPUT_CHARS = 2000

Answer = dict[str, object]


def handle(tree: Tree, place: Place, event: Event) -> Answer:
    tree.calls.set_client(event.client.name, time.time())
    with contextlib.closing((sessions := Sessions(tree.calls.directory)).database):
        return _Hook(tree, place, sessions, event).run()


class _Hook:
    """One event. It owns the agent's `State` until that is saved at the end."""

    def __init__(self, tree: Tree, place: Place, sessions: Sessions, event: Event) -> None:
        self._tree, self._place, self._sessions, self._event = tree, place, sessions, event
        self._store, self._folder, self._calls = tree.store, tree.folder, tree.calls
        self._agent = event.agent
        self._news = News(tree, sessions, event.agent)
        self._state = sessions.state(event.agent) or State(seq=tree.access.last_seq())

    def run(self) -> Answer:
        event = self._event
        self._calls.add_agent(self._agent)
        answer: Answer = {}
        if event.moment == "start":
            answer = self._start()
        elif event.moment == "prompt":
            answer = self._prompt()
        elif event.moment in ("stop", "end"):
            self._stop()
        else:
            self._keep_label_current()
            answer = self._before() if event.moment == "before" else self._after()
        self._sessions.save(self._agent, self._state)
        return answer

    # Sessions and turns

    def _start(self) -> Answer:
        self._sessions.tidy()
        self._calls.tidy({hold.lease for hold in self._tree.authors.standing()}, time.time() - _FORGOTTEN_SECONDS)
        self._has_been_compacted()  # what a resumed transcript has so far is no news
        return events.context(self._event, self._briefing(), self._whats_new())

    def _prompt(self) -> Answer:
        self._new_label(self._event.text("prompt"))
        with signing.exclusively(self._folder):
            for call in self._own_calls():  # the turn before was interrupted, or the user has typed into it
                (self._calls.abandon if call.path else self._calls.doubt)(call.id)
            if not self._place.linked:
                signing.store_all(self._store, self._folder)
        return self._with_news()

    def _stop(self) -> None:
        is_end = self._event.moment == "end"
        unfinished = (
            [call for call in self._calls.all() if call.session == self._event.session] if is_end else self._own_calls()
        )
        for call in unfinished:
            self._calls.abandon(call.id)
        if unfinished and not is_end:  # at the end there is only a second
            with signing.exclusively(self._folder):
                signing.store_all(self._store, self._folder)
        if is_end or self._agent != self._event.main_agent:
            self._state = self._state._replace(turn="", label="")

    def _keep_label_current(self) -> None:
        """A sub-agent works under the label of the turn that started it."""
        event, state = self._event, self._state
        if self._agent != event.main_agent:
            main = self._sessions.state(event.main_agent)
            self._state = state._replace(label=state.label or (main.label if main else ""))
        elif event.turn and not state.turn:
            self._state = state._replace(turn=event.turn)
        elif event.turn and event.turn != state.turn:
            self._new_label("")
        if not self._state.label:
            self._new_label("")

    def _new_label(self, prompt: str) -> None:
        """The prompt's first words, and a mark that tells it from any other turn with the same."""
        words = ""
        if prompt.strip():
            with self._tree.ws.acting(label=prompt):  # which masks its secrets
                words = clipped(self._tree.access.acting.who().label, _PROMPT_CHARS)
        self._state = self._state._replace(turn=self._event.turn, label=f"{words or 'turn'} #{token(4)}")

    def _own_calls(self) -> list[Call]:
        return [call for call in self._calls.all() if call.agent == self._agent and call.session == self._event.session]

    # Before a tool

    def _before(self) -> Answer:
        event = self._event
        self._give_up_earlier_calls()
        if event.role == "shell" and not self._place.linked:
            with signing.exclusively(self._folder):
                signing.store_all(self._store, self._folder)
                self._calls.begin([self._call("", CALL_SECONDS)])
        files = self._files() if event.role in ("edit", "replace", "patch") else {}
        reason = self._take_turn(files) if files else None
        return events.refusal(event, reason) if reason else {}

    def _give_up_earlier_calls(self) -> None:
        """Nothing reports that a call was declined, but the agent's next call shows it."""
        if parent := self._event.text("parent_tool_use_id"):  # Codex turns such a command into a patch
            self._calls.doubt(self._event.call_named(parent))
        for call in self._own_calls():
            may_be_running = self._event.client is CODEX and not call.path  # it goes on while the model does
            if not may_be_running and not call.process and time.time() - call.began > _BATCH_SECONDS:
                self._calls.doubt(call.id)

    def _take_turn(self, files: dict[str, bool]) -> str | None:
        """Wait for others' edits to these files to end, and begin this one. Returns the reason if it may not."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            with signing.exclusively(self._folder):
                if reason := self._refusal_for_a_lock(files):
                    return reason
                rival = self._rival(files)
                if rival is None:
                    return self._begin_edit(files)
            while rival := self._rival(files):
                if time.monotonic() > deadline:
                    return f"{rival.agent} keeps editing {rival.path}, so nothing was changed. Try again in a moment."
                time.sleep(0.02)

    def _rival(self, files: dict[str, bool]) -> Call | None:
        others = (call for call in self._calls.all() if call.path in files and call.agent != self._agent)
        return next(filter(self._tree.authors.is_running, others), None)

    def _refusal_for_a_lock(self, files: dict[str, bool]) -> str | None:
        for path in files:
            if hold := guards.lock_in_the_way(self._tree, self._agent, path):
                self._sessions.tell(self._agent, [hold.lease + hold.path])
                return guards.locked(self._tree, path, hold)
        return None

    def _begin_edit(self, files: dict[str, bool]) -> str | None:
        # What the files have now is stored first, even under the agent's own lock, or it would count as this edit.
        signing.store_paths(self._store, self._folder, files, through=self._agent)
        for path, is_replaced in files.items():
            if is_replaced and (reason := guards.stale(self._tree, self._sessions, self._agent, path)):
                return reason
        self._calls.begin(self._call(path, TURN_SECONDS) for path in files)
        return None

    # After a tool

    def _after(self) -> Answer:
        event = self._event
        if event.role == "shell":
            return self._after_command()
        if event.role == "ours":
            self._after_our_tool()
        elif event.role == "read":
            files = {} if event.has_failed else self._files()
            if files:
                with signing.exclusively(self._folder):
                    signing.store_paths(self._store, self._folder, files)
                self._sessions.see(self._agent, self._tree.heads(files))
        else:
            self._after_edit()
        return self._with_news()

    def _after_edit(self) -> None:
        files = self._files()
        if self._event.has_failed or not files:
            self._calls.abandon(self._event.call)
            return
        with signing.exclusively(self._folder):
            signing.store_paths(self._store, self._folder, files, [self._ending(path) for path in files])
        self._note_written(files)

    def _after_command(self) -> Answer:
        event = self._event
        output = shell.output_of(event)
        call = next((call for call in self._calls.all() if call.id == event.call), None)
        self._adopt_locks(call, output)
        if call or not self._place.linked:
            # With no beginning on record, the changes may be older than the command, and so are not signed.
            with signing.exclusively(self._folder):
                changes = signing.store_all(self._store, self._folder, call)
            self._note_written(dict.fromkeys([*changes.added, *changes.changed, *changes.moved.values()], False))
        self._note_read(call)
        offer = self._record_action(output, time.time() - call.began if call else None)
        told = "\n".join(filter(None, [offer, self._news.of_lost_hooks(self._place)]))
        return self._with_news(told, command_began=call.began if call else None)

    def _after_our_tool(self) -> None:
        """The MCP server acts under a name of its own, so only its reply shows what is this agent's."""
        reply = json.dumps(self._event.fields.get("tool_response"))
        if self._event.tool.endswith("workspace_lock"):
            for hold in self._tree.authors.standing():
                if hold.lease in reply:
                    self._calls.adopt(hold.lease, self._agent)
        elif not self._event.has_failed and (ref := REF.search(reply)) and (version := self._tree.version(ref[0])):
            self._sessions.see(self._agent, [version])

    def _adopt_locks(self, call: Call | None, output: shell.Output) -> None:
        """For a `workspace lock` that was given another name, or could not tell whose shell it was in."""
        command = self._event.command
        is_locking = shell.names_us(command) and re.search(r"\block\b", command) is not None
        for hold in self._tree.authors.standing():
            is_new = hold.seq > call.seq if call else is_locking
            if not is_new or self._calls.is_hooked(hold.agent):
                continue
            is_asked_for = is_locking and output.succeeded is not False and "is locked" not in output.text
            is_named = os.path.basename(hold.path.rstrip("/")) in command
            is_our_name = hold.agent == user_name() or hold.agent in re.split(r"[\s='\"]", command)
            if hold.lease in output.text or (call and is_asked_for and is_named and is_our_name and hold.edits):
                self._calls.adopt(hold.lease, self._agent)

    def _note_written(self, files: dict[str, bool]) -> None:
        """Changing a part of a file does not show an agent what others have done to the rest since it read it."""
        own = [head for head in self._tree.heads(files) if head.agent == self._agent]
        known = [head for head in own if files[head.path] or not self._sessions.seen(self._agent, head.path)]
        self._sessions.see(self._agent, known)

    def _note_read(self, call: Call | None) -> None:
        """Of what others wrote while the command ran, it may have shown nothing."""
        shown: list[Artifact] = []
        for path in filter(None, map(self._tree.path_of, shell.files_read(self._event))):
            history = self._tree.access.history(path, limit=20)
            shown += [one for one in history if not call or one.seq <= call.seq or one.agent == self._agent][-1:]
        self._sessions.see(self._agent, shown)

    def _record_action(self, output: shell.Output, duration: float | None) -> str:
        """Returns what the model is told of a stored output."""
        ws, event = self._tree.ws, self._event
        if not event.command:
            return ""
        result = output.text if output.is_whole else f"(cut by the client) {output.text[:_CUT_OUTPUT_CHARS]}"
        description = "" if output.succeeded is not None else "A shell command whose exit code is not known"
        action = ws.actions.record(
            event.tool,
            {"command": event.command},
            result,
            success=output.succeeded is not False,
            description=description,
            duration=None if duration is None else max(duration, 0),
        )
        if action.output is None:
            return ""
        ref, size = action.output, size_in_words(len(result.encode()))
        return f"The whole output ({size}) is stored as {ref}: `workspace read {ref}`, `workspace grep PATTERN {ref}`."

    # Telling

    def _with_news(self, first: str = "", command_began: float | None = None) -> Answer:
        briefing = self._briefing() if self._has_been_compacted() else ""
        return events.context(self._event, first, briefing, self._whats_new(command_began))

    def _briefing(self) -> str:
        return "\n".join(filter(None, [self._place.notice if self._place.linked else "", self._news.briefing()]))

    def _whats_new(self, command_began: float | None = None) -> str:
        text, reached = self._news.since(self._state.seq, command_began)
        self._state = self._state._replace(seq=reached)
        return text

    def _has_been_compacted(self) -> bool:
        """Gemini CLI has no event after a compaction, but writes the summary to its transcript."""
        if self._event.client is not GEMINI:
            return False
        try:
            with (
                open(self._event.text("transcript_path"), "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as transcript,
            ):
                start = self._state.transcript if self._state.transcript <= len(transcript) else 0
                self._state = self._state._replace(transcript=len(transcript))
                return transcript.find(b"<state_snapshot>", start) >= 0
        except (OSError, ValueError):
            return False

    # Calls

    def _files(self) -> dict[str, bool]:
        """The paths that the tool names, each with whether it is replaced whole."""
        named = self._event.files().items()
        return {path: is_replaced for file, is_replaced in named if (path := self._tree.path_of(file))}

    def _call(self, path: str, seconds: float) -> Call:
        event, now = self._event, time.time()
        seq, names_us = self._tree.access.last_seq(), not path and shell.names_us(event.command)
        return Call(
            event.call, path, self._agent, self._state.label, now, now + seconds, seq, "", event.session, names_us
        )

    def _ending(self, path: str) -> Call:
        """An edit says which file it wrote, so it is signed even if its beginning is not on record."""
        begun = (call for call in self._calls.all() if call.id == self._event.call and call.path == path)
        return next(begun, None) or self._call(path, 0)
