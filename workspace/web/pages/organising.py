"""The forms of files and folders: new, move, delete, and bringing deleted files back."""

from __future__ import annotations

import posixpath

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.operations import folders
from workspace.store import limits, paths
from workspace.store.commits import Commit, Restore
from workspace.store.model import Artifact
from workspace.views.excerpt import counted
from workspace.web import questions
from workspace.web.pages import uploads
from workspace.web.parameters import number, text
from workspace.web.questions import Question
from workspace.web.rendering import go_to, url


def change(request: Request, ws: Workspace, form: FormData) -> Response:
    """The field `do` says what is wanted. A form without it is an upload."""
    handlers = {
        "": uploads.store,
        "check": uploads.check,
        "new folder": _new_folder,
        "new file": _new_file,
        "move": _move,
        "delete": _delete,
        "restore": _restore_all,
    }
    handler = handlers.get(text(form, "do"))
    if handler is None:
        raise InvalidInput("The form does not say what to do.", "use a form on one of the pages.")
    return handler(request, ws, form)


def _new_folder(request: Request, ws: Workspace, form: FormData) -> Response:
    """A folder exists through its files, so this only leads to the page on which to add the first."""
    folder = _new_path(request, ws, text(form, "name").strip().rstrip("/"))
    if access_of(ws).head(folder):
        raise Conflict(f"{folder} is the name of a file.", "choose another name.")
    return go_to(request, "files", f"{folder}/")


def _new_file(request: Request, ws: Workspace, form: FormData) -> Response:
    path = _new_path(request, ws, text(form, "name").strip())
    access = access_of(ws)
    access.check_write(access.acting.who(), path, 0, capture=True)
    return go_to(request, "edit", path, new=1)


def _new_path(request: Request, ws: Workspace, name: str) -> str:
    if not name:
        raise InvalidInput("The name is empty.", "type one.")
    rules = access_of(ws).paths
    return rules.writable(posixpath.join(rules.prefix(request.path_params["path"]), name.lstrip("/")))


def _move(request: Request, ws: Workspace, form: FormData) -> Response:
    access = access_of(ws)
    rules = access.paths
    path = request.path_params["path"]
    to = text(form, "to").strip()
    if not path.endswith("/"):
        is_into_folder = to.endswith("/") or bool(access.children(rules.prefix(to), "", 1))
        target = rules.writable(f"{to}/{posixpath.basename(path)}" if is_into_folder else to)
        if target != rules.file(path):
            ws.move(path, target)
        return go_to(request, "files", target, done="moved")

    folder, target = rules.prefix(path), rules.prefix(to)
    if target != folder:
        if paths.is_beneath(target, folder):
            raise InvalidInput(f"{folder}/ cannot be moved into itself.", "choose a place outside it.")
        folders.move(access, access.acting.who(), folder, _files_beneath(ws, folder), target)
    return go_to(request, "files", f"{target}/".lstrip("/"), done="moved")


def _delete(request: Request, ws: Workspace, form: FormData) -> Response:
    """Only what was there when the question was asked is deleted."""
    path = request.path_params["path"]
    is_folder = path.endswith("/")
    access = access_of(ws)
    name = access.paths.prefix(path)
    doomed = _files_beneath(ws, name) if is_folder else [ws.stat(access.paths.writable(path))]
    latest = max(doomed, key=lambda one: one.seq)
    if questions.is_wanted(form):
        question = Question(
            f"Delete {name}/ and its {counted(len(doomed), 'file')}?" if is_folder else f"Delete {name}?",
            "The history stays, and “Deleted files” brings a file back.",
            "Delete",
            url(request, "files", path),
            [("Last changed by", latest.agent)],
            [one.path for one in doomed] if is_folder else [],
        )
        return questions.ask(request, form, question, {"seq": latest.seq})
    if latest.seq > number(form, "seq"):
        message = f"Nothing was deleted, since {latest.agent} has just written {latest.path}."
        raise Conflict(message, "look at it, and delete again if you still mean to.")
    folders.delete(access, access.acting.who(), doomed)
    parent = f"{posixpath.dirname(name)}/".lstrip("/")
    return go_to(request, "files", parent, done="deleted", count=len(doomed))


def _restore_all(request: Request, ws: Workspace, form: FormData) -> Response:
    path = request.path_params["path"]
    access = access_of(ws)
    events, _ = access.deleted(access.paths.prefix(path), 0, 2**62)
    last_versions = [event.artifact for event in events if event.artifact]
    if questions.is_wanted(form):
        question = Question(
            f"Restore {counted(len(last_versions), 'deleted file')} in {path or 'the whole workspace'}?",
            "Each comes back as it last was.",
            "Restore",
            url(request, "files", path, deleted=1),
            names=[one.path for one in last_versions],
        )
        return questions.ask(request, form, question)
    changes = [Restore(one.path, one.ref, 0) for one in last_versions]
    for start in range(0, len(changes), limits.CHANGES):  # what a failure leaves is still listed as deleted
        access.commit(Commit(access.acting.who(), changes[start : start + limits.CHANGES]))
    return go_to(request, "files", path, done="restored")


def _files_beneath(ws: Workspace, folder: str) -> list[Artifact]:
    """The records of a scope in the folder are left out, since only the library writes those."""
    files = [one for one in folders.files_in(access_of(ws), folder) if not paths.record_kind(one.path)]
    if not files:
        raise NotFound(f"There is no file in {folder}/.", "go back to the files.")
    return files
