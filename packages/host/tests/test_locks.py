import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from generalist.host.locks import is_locked, locked, locked_folder, try_lock


@pytest.mark.parametrize("hold", [lambda folder: locked(folder / "lock"), locked_folder])
def test_holders_take_turns(tmp_path, hold):
    total = 0

    def add(_):
        nonlocal total
        with hold(tmp_path):
            seen = total
            time.sleep(0.001)
            total = seen + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(20)))
    assert total == 20


def test_a_held_lock_can_be_seen_and_given_up_on(tmp_path):
    path = tmp_path / "lock"
    with locked(path), path.open("rb") as file:
        assert is_locked(file)
        assert not try_lock(file)
        with pytest.raises(TimeoutError), locked(path, timeout=0):
            pass
    with path.open("rb") as file:
        assert not is_locked(file)
        with locked(path, timeout=0):
            pass
