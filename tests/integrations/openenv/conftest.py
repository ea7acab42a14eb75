from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Thread

import pytest

from dispatchlab.envs import get_environment


@contextmanager
def serving(environment, tasks=(), max_clients=128, **options):
    from dispatchlab.integrations.openenv.server import build_server, listen

    server = build_server(environment, tasks, max_clients, **options)
    with listen("127.0.0.1", 0) as listener:
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def connect(url):
    from openenv.core import GenericEnvClient

    return GenericEnvClient(url).sync()


@pytest.fixture(scope="session")
def url_of():
    with ExitStack() as servers:
        yield cache(lambda name: servers.enter_context(serving(get_environment(name))))


@pytest.fixture
def client(url_of):
    """In a shipment episode that has just begun."""
    with connect(url_of("shipment")) as client:
        client.reset(seed=0, task_id="TASK-EASY")
        yield client
