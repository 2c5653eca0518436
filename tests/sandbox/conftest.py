import pytest

from .world import new_world


@pytest.fixture
def world():
    with new_world() as world:
        yield world
