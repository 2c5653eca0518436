import json

YOLO = ("run", "--provider", "openai", "--model", "m", "--policy", "yolo")
PROPOSE = "tools.propose_lesson('tests', 'Run make check.')"


def test_a_lesson_reaches_later_prompts_and_is_managed_from_the_shell(user, server, script):
    user.configure("[lessons]\nenabled = true")
    server.play(script(PROPOSE), "Kept.", "Hello.")
    assert "added note tests" in user.main(*YOLO, "Learn").stderr
    assert "Run make check." not in user.sent["messages"][0]["content"]
    user.main(*YOLO, "Hi")
    assert "Run make check." in user.sent["messages"][0]["content"]

    assert user.main("lessons", "remove", "tests").returncode == 0
    assert user.main("lessons", "remove", "tests").returncode == 2
    assert "rolled back to L1" in user.main("lessons", "rollback").stderr
    assert user.main("lessons").stdout == "tests  note  local  on  Run make check.\n"
    history = json.loads(user.main("lessons", "history", "--json").stdout)
    assert [len(version["lessons"]) for version in history] == [1, 0, 1]
