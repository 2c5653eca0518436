import json


def test_a_turn_is_remembered_recalled_and_forgotten(user, server):
    server.play("Port 8443 it is.", "8443.")
    assert user.main("memory", "resume").returncode == 0
    user.main("run", "--local", "m", "Staging listens on 8443")
    user.configure('[memory]\nrecall = "auto"\n')
    assert user.main("memory", "pause").returncode == 0
    assert "Recalled" in user.main("run", "--local", "m", "Where does staging listen?").stderr
    assert "Port 8443 it is." in json.dumps(user.sent["messages"])

    [episode] = json.loads(user.main("memory", "query", "staging?", "--json").stdout)
    assert "is forgotten" in user.main("memory", "forget", episode["id"]).stderr
    status = json.loads(user.main("memory", "--json").stdout)
    assert (status["capturing"], status["episodes"], status["recall"]) == (False, 0, "auto")


def test_notes_are_imported_into_the_chosen_scope_and_exported(user):
    (user.project / "USER.md").write_text("- Prefers tabs\n")
    refused = user.main("memory", "import", "MEMORY.md")
    assert (refused.returncode, "MEMORY.md cannot be read" in refused.stderr) == (2, True)
    assert "USER.md: 1." in user.main("memory", "import", "USER.md", "--global").stderr
    [episode] = json.loads(user.main("memory", "export", "--global").stdout)["episodes"]
    assert episode["prompt"] == "Prefers tabs"
