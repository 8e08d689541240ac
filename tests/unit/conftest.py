from contextlib import ExitStack

import pytest

from tests.support.receivers import HttpReceiver


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def http(serve):
    return serve(HttpReceiver())
