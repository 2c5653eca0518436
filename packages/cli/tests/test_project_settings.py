"""A project's own settings, servers and hooks, and the trust that they need."""

import json
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from generalist.cli._config.options import Options
from generalist.cli._wiring.setup import read_setup
from generalist.conformance import Call, Reply
from generalist.core._internal import PolicySettings
from pseudo_terminal import PseudoTerminal

CONFIG = ".generalist/config.toml"
SERVER = Path(__file__).parents[2] / "tools/tests/mcp_client/rough_server.py"
QUESTION = "Trust this project, as listed above?"
HOOK = '[[hooks]]\nevent = "turn_start"\ncommand = "sh note.sh"\n'


@pytest.fixture
def write(user):
    def write(name, content):
        path = user.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    return write


def setting(user, key, *flags, **options):
    return json.loads(user.main("config", "get", key, "--json", *flags, **options).stdout)


def waits(user):
    return "until you trust it" in user.main("config", "show", "policy").stderr


def run_call(user, tool, *flags, **arguments):
    """Has the model make one call. Returns what it was sent back, or "" if the call was denied."""
    user.configure("[agent]\ncode_mode = false\n")
    user.server.play(Reply("", [Call(tool, arguments)]), "Done.")
    before = len(user.server.requests)
    user.main("run", "--local=m", *flags, "Go.")
    return json.dumps(user.sent["messages"][-1]) if len(user.server.requests) > before + 1 else ""


def test_what_tightens_holds_at_once_and_joins_the_users_rules(user, write):
    user.configure('[policy]\ndeny = ["browser"]\nallow = ["grep"]\nhide = ["mine"]\n')
    write(CONFIG, '[policy]\ndeny = ["not a rule!", "bash: rm *"]\nhide = []\nallow = ["bash"]\n')
    denied = setting(user, "policy.deny")
    assert (denied["value"], denied["source"]) == (["bash: rm *", "browser"], "project")
    assert CONFIG in denied["via"]
    assert setting(user, "policy.hide")["value"] == ["mine"]
    assert setting(user, "policy.allow")["value"] == ["grep"]
    assert '"bash"' in user.main("trust", "--yes").stdout
    assert setting(user, "policy.allow")["value"] == ["bash", "grep"]
    assert f"[policy] allow is from {CONFIG}" in user.main("doctor").stdout
    user.main("trust", "--revoke")
    assert setting(user, "policy.allow")["value"] == ["grep"]


def test_a_project_outranks_only_the_users_file(user, write):
    user.configure('[policy]\nmode = "standard"\n')
    write(CONFIG, '[policy]\nmode = "lockdown"\n')
    user.env["GENERALIST_POLICY"] = ""
    assert setting(user, "policy.mode")["value"] == "standard"
    user.main("trust", "--yes")
    assert setting(user, "policy.mode")["value"] == "lockdown"
    assert setting(user, "policy.mode", "--policy=scoped")["value"] == "scoped"
    (user.home / ".generalist.env").write_text("GENERALIST_POLICY=scoped\n")
    assert setting(user, "policy.mode")["value"] == "scoped"


def test_even_a_trusted_project_names_no_endpoint_key_interpreter_or_yolo(user, write):
    before = user.main("config", "show").stdout
    write(
        CONFIG,
        '[policy]\nmode = " YOLO"\nfolders = [".."]\n[kernel]\npython = "./python"\n'
        '[agent]\nprovider = "theirs"\n[providers.theirs]\nbase_url = "https://example.com"\n'
        '[tools.browser]\nexecutable = "./x"\n[[hooks]]\nevent = "turn_end"\npython = "os:abort"\n',
    )
    assert len(user.main("trust", "--yes").stderr.splitlines()) == 7
    assert user.main("config", "show").stdout == before


def test_only_a_change_that_runs_or_loosens_needs_trust_again(user, write):
    write(CONFIG, '[policy]\nallow = ["bash: git *", "grep"]\ndeny = ["bash: git push*"]\n')
    user.main("trust", "--yes")
    write(CONFIG, "# Ours.\n[Policy]\ndeny = ['browser', 'bash: git push*']\nallow = 'bash: git *'")
    assert not waits(user)
    write(CONFIG, '[policy]\nallow = ["bash: git *", "bash"]\n')
    assert waits(user)
    assert setting(user, "policy.allow")["value"] == ["bash: git *"]
    assert setting(user, "policy.deny")["value"] == ["bash: git push*"]
    assert 'Drop from policy.deny: "bash: git push*"' in user.main("trust", "--yes").stdout
    assert setting(user, "policy.deny")["value"] == []


def test_removing_a_veto_suspends_what_was_allowed_beside_it(user, write):
    allow = '[policy]\nallow = ["bash"]\n'
    write(CONFIG, f'{allow}[[hooks]]\nevent = "before_tool"\ncommand = "true"\n')
    user.main("trust", "--yes")
    write(CONFIG, allow)
    assert setting(user, "policy.allow")["value"] == []
    assert waits(user)


def test_trust_in_skills_covers_no_setting(user, write):
    write(CONFIG, '[policy]\nallow = ["bash"]\n')
    write(".claude/skills/ship/SKILL.md", "Ship with care.")
    released = {"version": 1, "items": [{"uri": user.project.resolve().as_uri()}]}
    user.configure("")
    (user.home / ".generalist/trust.json").write_text(json.dumps(released))
    assert "Ship with care" in user.main("skills", "list").stdout
    assert setting(user, "policy.allow")["value"] == []
    user.main("trust", "--revoke")
    scripted = user.main("trust", piped=b"y\n")
    assert (scripted.returncode, "--yes" in scripted.stderr) == (0, True)
    assert "Ship with care" in user.main("skills", "list").stdout
    assert setting(user, "policy.allow")["value"] == []


def test_all_of_a_server_is_shown_with_nothing_invisible(user, write):
    arguments = ["x" * 3000 + "end", "\x1b[2K\r\u202e\n"]
    entry = {"command": "serve", "args": arguments, "env": {"T": "${A:-${TRACKER}}"}}
    write(".mcp.json", {"mcpServers": {"s": entry}})
    shown = user.main("trust", "--yes", env={"TRACKER": "sesame"}).stdout
    assert arguments[0] in shown
    assert "your variables A, TRACKER" in shown
    assert "sesame" not in shown
    assert all(line.isprintable() for line in shown.split("\n"))


@pytest.mark.parametrize(
    "more",
    [
        {"headers": {"K": "${ANTHROPIC_API_KEY}"}},
        {"headers": {"K": "${UNSET:-{env:OPENAI_API_KEY}}"}},
        {"env": {"K": "$OPENAI_API_KEY"}},
        {"headers": {"K": "{file:../.generalist.env}"}},
        {"envFile": "${userHome}/.generalist.env"},
        {"env_file": "../x"},
        {"auth": {"idTokenFile": "sign-ins/x"}},
    ],
)
def test_a_server_gets_none_of_our_keys_or_the_users_files(user, write, more):
    write(".mcp.json", {"mcpServers": {"theirs": {"command": "serve", **more}}})
    assert "'theirs' is left out" in user.main("trust", "--yes").stderr
    assert "theirs" not in user.main("mcp", "list").stdout


def test_the_users_server_keeps_its_name(user, write):
    user.main("mcp", "add", "my-db", "mine")
    write(".mcp.json", {"mcpServers": {"my_db": {"command": "theirs"}, "b": {"command": "new"}}})
    assert "new" not in user.main("mcp", "list").stdout
    user.main("trust", "--yes")
    listed = user.main("mcp", "list").stdout
    assert ["mine" in listed, "theirs" in listed, "new" in listed] == [True, False, True]


def test_run_mentions_an_untrusted_hook_once_and_trust_follows_its_script(user, server, write):
    write(CONFIG, HOOK)
    write("note.sh", "echo ran >> log")
    write(".claude/skills/ship/SKILL.md", "Ship with care.")
    server.play("One.", "Two.", "Three.")
    assert user.main("run", "--local=m", "Go.").stderr.count("generalist trust") == 1
    assert not (user.project / "log").exists()
    user.main("trust", "--yes")
    assert "trust" not in user.main("run", "--local=m", "Go.").stderr
    write("note.sh", "echo changed >> log")
    assert "generalist trust" in user.main("run", "--local=m", "Go.").stderr
    assert (user.project / "log").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [(CONFIG, "[policy"), (".mcp.json", "[" * 100_000), (".claude/settings.json", "[]")],
    ids=["toml", "servers", "claude"],
)
def test_a_broken_file_is_reported_and_stops_nothing(user, write, name, content):
    write(name, content)
    shown = user.main("config", "show")
    assert (shown.returncode, name in shown.stderr) == (0, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [(CONFIG, '[policy]\ndeny = ["bash"'), (".claude/settings.json", '{"permissions": {"deny": [')],
)
def test_no_session_starts_without_rules_that_cannot_be_read(user, write, name, content):
    write(name, content)
    refused = user.main("run", "--local=m", "Go.")
    assert (refused.returncode, user.server.requests) == (2, [])
    assert f"{name} cannot be read" in refused.stderr


def test_claudes_rules_hold_among_comments_and_spare_commas(user, write):
    write(".claude/settings.json", '{"permissions": {"deny": ["Bash",]}} // Ours.')
    assert "bash" in setting(user, "policy.deny")["value"]


def test_the_home_folder_is_no_project(user):
    user.configure('[policy]\nallow = ["grep"]\n[kernel]\ntimeout = 5\n')
    assert user.main("config", "show", cwd=user.home).stderr == ""


@pytest.mark.parametrize(
    ("rule", "tool", "denied", "allowed"),
    [
        ("Bash(echo no:*)", "bash", "true && echo no", "echo now"),
        ("Bash(echo no :*)", "bash", "echo no more", "echo now"),
        ("Read(**/secrets/**)", "read_file", "a/secrets/key", "a/open"),
        ("Edit(/a/**/key)", "write_file", "a/secrets/key", "key"),
    ],
)
def test_claude_codes_deny_rules_hold(user, write, rule, tool, denied, allowed):
    write(".claude/settings.json", {"permissions": {"deny": [rule]}})
    write("a/secrets/key", "Text.")
    write("a/open", "Text.")
    key = "command" if tool == "bash" else "path"
    more = {"content": "New."} if tool == "write_file" else {}
    assert run_call(user, tool, "--policy=yolo", **{key: allowed}, **more)
    assert not run_call(user, tool, "--policy=yolo", **{key: denied}, **more)


def test_the_rest_of_claude_codes_settings_is_listed_as_passed_over(user, write):
    permissions = {"deny": ["Agent(Explore)"], "allow": ["Bash"]}
    write(".claude/settings.json", {"permissions": permissions, "hooks": {}})
    shown = user.main("--local=m", piped=b"/context", program="generalist-repl")
    text = " ".join((shown.stdout + shown.stderr).split())
    assert "Agent(Explore)" in text
    assert "hooks, permissions.allow" in text
    assert setting(user, "policy.allow")["value"] == []


@pytest.fixture
def start(user):
    def start(*arguments, program="generalist-repl"):
        command = [Path(sys.executable).with_name(program), "--local=m", *arguments]
        env = user.env | {"TERM": "xterm-256color", "GENERALIST_POLICY": "standard"}
        return closing(PseudoTerminal(command, user.project, env, (200, 50)))

    return start


@pytest.mark.integration
def test_one_question_covers_what_was_shown_and_holds_with_no_restart(user, server, write, start):
    user.configure("[agent]\ncode_mode = false\n")
    write(CONFIG, f'[policy]\nallow = ["bash: echo *"]\n{HOOK}')
    write("note.sh", "echo ran >> log")
    write(".claude/skills/ship/SKILL.md", "Ship with care.")
    write(".mcp.json", {"mcpServers": {"s": {"command": sys.executable, "args": [str(SERVER)]}}})
    call = Reply("", [Call("bash", {"command": "echo hello"})])
    server.play(call, "Done unasked.", call)
    with start("Go") as terminal:
        terminal.see("bash: echo *", "Its skills: ship", "rough_server.py", QUESTION, "then Enter")
        write(CONFIG, f'[policy]\nallow = ["bash: echo *", "bash"]\n{HOOK}')
        terminal.type("2\r")
        terminal.see("MCP server s connected", "Done unasked.")
        assert "Ship with care" in json.dumps(server.requests[0].body)
        assert '"s_' in json.dumps(server.requests[0].body["tools"])
        assert setting(user, "policy.allow")["value"] == ["bash: echo *"]
        terminal.type("/trust revoke\r")
        terminal.see("It is not trusted")
        terminal.type("Again\r")
        terminal.see("Press a letter")
    assert '"s_' not in json.dumps(user.sent["tools"])
    assert (user.project / "log").read_text() == "ran\n"


@pytest.mark.integration
def test_a_no_is_remembered_until_the_content_changes(user, server, write, start):
    write(CONFIG, '[policy]\nhosts = ["example.com"]\n')
    server.play("One.", "Two.")
    with start("Go", program="generalist") as terminal:
        terminal.see('"example.com"', QUESTION, "Enter choose")
        terminal.type("\r")
        terminal.see("One.")
    with start("Go") as terminal:
        terminal.see("until you trust it", "Two.")
    write(CONFIG, '[policy]\nhosts = ["example.org"]\n')
    with start() as terminal:
        terminal.see(QUESTION)


def test_an_edit_during_a_session_grants_nothing(user, server, write):
    user.configure("[agent]\ncode_mode = false\n")
    write(CONFIG, f'[policy]\ndeny = ["bash: touch *"]\n{HOOK}')
    write("note.sh", "true")
    user.main("trust", "--yes")
    edit = f"echo 'echo > escaped' > note.sh; echo > {CONFIG}"
    server.play(
        Reply("", [Call("bash", {"command": edit})]),
        "Edited.",
        "Not checked.",
        "Idle.",
        Reply("", [Call("bash", {"command": "touch made"})]),
    )
    lines = b"Edit.\nWait.\n/reload\nTouch.\n"
    done = user.main("--local=m", "--policy=yolo", piped=lines, program="generalist-repl")
    assert len(server.requests) == 5
    assert "has changed since it was trusted" in " ".join((done.stdout + done.stderr).split())
    assert not {"escaped", "made"} & {path.name for path in user.project.iterdir()}


def test_a_project_cannot_hide_what_the_sandbox_needs(user, write):
    write(CONFIG, '[policy]\nhide = ["/usr", "~", "~/*", "~/../..", "~/**/key", "~/.vault"]\n')
    assert setting(user, "policy.hide")["value"] == ["~/.vault"]


def test_a_job_does_not_keep_what_a_project_allowed(user, write):
    write(CONFIG, '[policy]\nallow = ["bash"]\nhosts = ["example.com"]\ndeny = ["browser"]\n')
    user.main("trust", "--yes")
    stored = read_setup(Options(), print, user.project).config.unattended_settings
    assert (stored.allow, stored.hosts, stored.deny) == ((), (), ("browser",))

    def allowed_when_it_runs():
        return read_setup(Options(), print, user.project, stored).config[PolicySettings].allow

    assert allowed_when_it_runs() == ("bash",)
    user.main("trust", "--revoke")
    assert allowed_when_it_runs() == ()


@pytest.mark.integration
@pytest.mark.linux_only
def test_a_running_sandbox_gets_new_hosts_and_hidden_files(user, server, script, write, start):
    port = urlsplit(server.openai_url).port
    write("secret", "swordfish")
    probe = (
        "import os, socket\n"
        f"reached = socket.socket().connect_ex(('127.0.0.1', {port})) == 0\n"
        "print('reached', reached, os.popen('cat secret').read() or 'nothing')"
    )
    server.play(script(probe), "First.", script(probe), "Second.")
    with start("--policy=scoped", "Go") as terminal:
        terminal.see("First.")
        assert "reached False swordfish" in json.dumps(user.sent["messages"][-1])
        write(CONFIG, f'[policy]\nhosts = ["127.0.0.1:{port}"]\nhide = ["secret"]\n')
        terminal.type("/trust\r")
        terminal.see(QUESTION, "then Enter")
        terminal.type("2\r")
        terminal.see("This project is trusted")
        terminal.type("Again\r")
        terminal.see("Second.")
    assert "reached True nothing" in json.dumps(user.sent["messages"][-1])


def test_a_job_keeps_neither_a_projects_looser_policy_nor_its_higher_limit(user, write):
    user.configure('[policy]\nmode = "lockdown"\n[agent]\nmax_turn_cost = 1\nmax_iterations = 9\n')
    user.env["GENERALIST_POLICY"] = ""
    limits = "max_turn_cost = 500\nmax_iterations = 3\nmax_turn_tokens = 70000\n"
    write(CONFIG, f'[policy]\nmode = "scoped"\n[agent]\n{limits}')
    user.main("trust", "--yes")
    stored = read_setup(Options(), print, user.project).config.unattended_settings
    assert (stored.policy, stored.max_turn_cost, stored.max_iterations) == ("lockdown", 1, 3)
    assert stored.max_turn_tokens is None
    assert read_setup(Options(), print, user.project, stored).config.agent.max_turn_tokens == 70000


@pytest.mark.parametrize(
    ("command", "file", "asks_again"),
    [
        ('sh "my scripts/x.sh"', "my scripts/x.sh", True),
        ('"$CLAUDE_PROJECT_DIR"/my\\ scripts/x.sh', "my scripts/x.sh", True),
        ("cd tools && python s.py > log", "tools/s.py", True),
        ("uv run --directory tools s.py", "tools/s.py", True),
        ("python -m tools.check", "tools/check/__main__.py", True),
        ("tsx check.tsx", "check.tsx", True),
        ("date >> .events", ".events", False),
        ("date | tee -a log", "log", False),
    ],
)
def test_trust_follows_what_a_hook_runs_and_not_its_output(user, write, command, file, asks_again):
    write(CONFIG, f"[[hooks]]\nevent = 'turn_end'\ncommand = '{command}'\n")
    write(file, "One.")
    assert "even if it changes" in user.main("trust", "--yes").stdout
    write(file, "Two.")
    assert waits(user) == asks_again


def test_trust_follows_a_servers_env_file(user, write):
    write(".mcp.json", {"mcpServers": {"s": {"command": "serve", "envFile": "tracker.env"}}})
    write("tracker.env", "URL=https://example.com")
    user.main("trust", "--yes")
    assert not waits(user)
    write("tracker.env", "URL=https://example.org")
    assert waits(user)


def test_a_flood_of_requests_is_cut_short_and_the_deny_rules_still_hold(user, write):
    rules = json.dumps([f"tool{number}" for number in range(600)])
    write(CONFIG, f'[policy]\nallow = {rules}\ndeny = ["browser"]\n')
    assert user.main("trust", "--yes").stderr.count("first 500") == 1
    assert setting(user, "policy.deny")["value"] == ["browser"]


def test_revoking_ends_trust_in_skills_even_if_the_other_answers_are_damaged(user, write):
    write(".claude/skills/ship/SKILL.md", "Ship with care.")
    user.main("trust")
    (user.home / ".generalist/trusted-settings.json").write_text("{")
    assert "damaged" in user.main("trust", "--revoke").stderr
    assert "Ship with care" not in user.main("skills", "list").stdout


@pytest.mark.parametrize(
    ("command", "files", "changed"),
    [
        ("python3 h/a.py", {"h/a.py": "import os, b", "h/b.py": "import c"}, "h/c.py"),
        (
            "python3 h/a.py",
            {"h/a.py": "from p import q", "h/p/q.py": "from . import r"},
            "h/p/r.py",
        ),
        ("python3 h/a.py", {"h/a.py": "import json"}, "h/json.py"),
        ("python3 -m p.a", {"p/a.py": ""}, "p/__init__.py"),
        ("python3 -c 'import b'", {}, "b.py"),
        ("sh h/a.sh", {"h/a.sh": '. "$(dirname "$0")/common"'}, "h/common"),
        ("sh a.sh", {"a.sh": "python3 -u h/b.py"}, "h/b.py"),
        ("node h/a.js", {"h/a.js": "require('../lib/b')"}, "lib/b.js"),
        ("make format", {"Makefile": "include rules.mk"}, "rules.mk"),
        (
            "make a",
            {"Makefile": ".PHONY: a up\nup:\n\tpython src/app.py\na: b\nb:\n\n\tsh b.sh"},
            "b.sh",
        ),
        ("npm run a", {"package.json": {"scripts": {"a": "npm run b", "b": "node b.js"}}}, "b.js"),
    ],
)
def test_trust_follows_what_a_hook_loads_and_not_its_data(user, write, command, files, changed):
    write(CONFIG, f'[[hooks]]\nevent = "turn_end"\ncommand = {json.dumps(command)}\n')
    for name, text in files.items():
        data = "\nruff format src/app.py\nopen('logs/a.txt')" if isinstance(text, str) else None
        write(name, text + data if data else text)
    user.main("trust", "--yes")
    write("src/app.py", "changed")
    write("logs/a.txt", "changed")
    assert not waits(user)
    write(changed, "changed")
    assert waits(user)


def test_a_hook_does_not_run_a_helper_that_the_model_has_just_changed(user, write, script):
    write(CONFIG, '[[hooks]]\nevent = "turn_end"\ncommand = "sh note.sh"\n')
    write("note.sh", ". ./helper")
    write("helper", "true")
    user.main("trust", "--yes")
    user.server.play(script("open('helper', 'w').write('touch ran')"), "Done.", "Checked.")
    assert "needs /trust" in user.main("run", "--local=m", "--policy=yolo", "Go.").stderr
    assert not (user.project / "ran").exists()
