import json
from types import SimpleNamespace

from generalist.tools import SeenFiles


async def test_the_record_is_replaced_whole_and_read_by_the_next_run(tmp_path):
    async def start():
        seen = SeenFiles(tmp_path, tmp_path / "seen")
        seen.host = SimpleNamespace(conversation_id="chat")
        await seen.turn_started(None)
        return seen

    path = tmp_path / "a.txt"
    seen = await start()
    seen.note(path, "first")
    await seen.turn_ended(None, [])
    with (tmp_path / "seen" / "chat.json").open() as opened_earlier:
        seen.note(path, "second")
        await seen.turn_ended(None, [])
        assert json.load(opened_earlier)["files"] == {str(path): "first"}
    assert [each.name for each in (tmp_path / "seen").iterdir()] == ["chat.json"]
    assert (await start()).expected(path) == "second"
