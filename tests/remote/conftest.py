import contextlib

import pytest
import through_http

from workspace import Workspace
from workspace.web import grants


@pytest.fixture
def url(ws, root):
    """A server on the workspace that `ws` has open by itself."""
    with through_http.serving_plainly(root) as address:
        yield address


@pytest.fixture
def token(ws):
    def create(agent="bot", scope="", user=None, read_only=False):
        with ws.acting(user_id=user):
            return grants.create_token(ws, agent, scope, read_only, None)[0]

    return create


@pytest.fixture
def client(token):
    with contextlib.ExitStack() as stack:
        yield lambda url, **grant: stack.enter_context(Workspace(url, token=token(**grant)))
