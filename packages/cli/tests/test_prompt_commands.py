"""Skills, trust, SOPs and postures, through the real command."""

import json


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_trusted_projects_skill_reaches_the_model(user, server, script):
    write(user.project / ".claude/skills/ship/SKILL.md", "Ship with care.\n\nTag it first.")
    assert "Its skills: ship" in user.main("trust").stdout
    server.play(script('print(tools.skill("ship"))'), "Done.", "Done.")
    assert user.main("run", "--local", "m", "--policy", "yolo", "Go.").returncode == 0
    assert "- ship: Ship with care." in json.dumps(server.requests[0].body)
    assert "Tag it first." in json.dumps(user.sent)
    user.main("trust", "--revoke")
    assert "generalist trust" in user.main("run", "--local", "m", "Go.").stderr
    assert "Ship with care" not in json.dumps(user.sent)


def test_playbooks_and_postures_are_listed(user):
    profile = user.home / ".generalist"
    write(profile / "sops/release.toml", 'description = "Cut one"\nsteps = ["Tag\\u001b[2J"]')
    write(profile / "sops/bad.toml", "steps = [")
    listed = user.main("sop")
    assert listed.stdout == "release  Cut one\n"
    assert "bad.toml is not valid TOML" in listed.stderr
    assert user.main("sop", "show", "release").stdout.endswith("1. Tag␛[2J\n")
    write(profile / "integrations/terse/1/POSTURE.md", "Be terse.")
    write(profile / "integrations/terse/pack.json", '{"format": 1, "source": "x", "version": "1"}')
    user.configure('[posture]\nname = "terse"')
    [row] = json.loads(user.main("posture", "list", "--json").stdout)
    assert (row["name"], row["version"], row["state"]) == ("terse", "1", "on")
