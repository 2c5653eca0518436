from concurrent.futures import ThreadPoolExecutor

import pytest

from generalist.core import ConfigError
from generalist.host.trust import Trust


def test_trust_covers_one_folder_until_it_is_withdrawn(tmp_path):
    profile = tmp_path / "profile"
    trust = Trust(profile, tmp_path / "project")
    assert not trust.is_given()
    trust.set(True)
    assert trust.is_given()
    assert not Trust(profile, tmp_path / "project/inner").is_given()
    trust.set(False)
    assert not trust.is_given()


def test_no_change_is_lost_when_several_are_made_at_once(tmp_path):
    projects = [Trust(tmp_path, tmp_path / str(number)) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda trust: trust.set(True), projects))
    assert all(trust.is_given() for trust in projects)


@pytest.mark.parametrize(
    ("content", "said"), [("{", "damaged"), ('{"version": 2}', "newer generalist")]
)
def test_a_record_that_cannot_be_read_is_left_as_it_is(tmp_path, content, said):
    trust = Trust(tmp_path, tmp_path)
    trust.path.write_text(content)
    with pytest.raises(ConfigError, match=said):
        trust.set(True)
    assert trust.path.read_text() == content
