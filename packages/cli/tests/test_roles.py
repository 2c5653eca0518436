"""Agent files as roles, seen in the requests that the model gets."""

import json

import pytest

from generalist.conformance import Call, Reply, ScriptedServer


@pytest.fixture(autouse=True)
def own_home(user):
    user.env["HOME"] = str(user.home)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def agent(keys="", name="critic", body="Find faults."):
    return f"---\nname: {name}\ndescription: About {name}.\n{keys}\n---\n{body}\n"


def system_text(user):
    user.server.play(Reply("Done."))
    assert user.main("run", "--local", "m", "Go.").returncode == 0
    return user.sent["messages"][0]["content"]


@pytest.fixture
def start(user, server):
    """Start a role with tools declared one by one, and return the child's request."""

    def start(role="critic", model="m", server=server):
        user.configure("[agent]\ncode_mode = false\n")
        call = Call("subagent", {"task": "Look.", "role": role})
        server.play(Reply("", [call]), Reply("Seen."), Reply("Done."))
        env = {"OPENAI_BASE_URL": server.openai_url}
        done = user.main("run", "--local", model, "--policy", "yolo", "Go.", env=env)
        assert done.returncode == 0, done.stderr
        return server.requests[1].body

    return start


def tools_of(request):
    return {tool["function"]["name"] for tool in request.get("tools", [])}


@pytest.mark.parametrize(
    ("path", "text", "has", "lacks"),
    [
        (
            ".claude/agents/team/x.md",
            agent("tools: Read, Grep, Bash(git diff:*), TodoWrite, mcp__gone__x\nmodel: sonnet"),
            {"read_file", "grep", "bash"},
            {"write_file", "edit_file", "web_search", "subagent"},
        ),
        (
            ".claude/agents/x.md",
            agent("disallowedTools:\n  - Write\n  - Edit\n  - mcp__*\nmodel: inherit"),
            {"read_file", "bash", "web_search", "subagent"},
            {"write_file", "edit_file", "patch_file"},
        ),
        (
            ".codex/agents/critic.toml",
            'developer_instructions = "Find faults."\nsandbox_mode = "read-only"\nmodel = "gpt-6"',
            {"bash"},
            {"write_file", "edit_file"},
        ),
        (
            ".config/opencode/agent/x.md",
            agent('tools:\n  write: false\npermission:\n  bash:\n    "*": deny\n    ls: allow'),
            {"read_file", "edit_file"},
            {"write_file", "bash", "process_start"},
        ),
        (
            ".config/opencode/agents/x.md",
            agent('permissions:\n  - action: edit\n    resource: "*"\n    effect: deny'),
            {"bash"},
            {"write_file", "edit_file"},
        ),
        (
            ".gemini/agents/x.md",
            agent("tools:\n- read_file\n- grep_search\n- mcp_*\nmodel: openai gpt-6"),
            {"read_file", "grep"},
            {"bash", "web_search", "process_start", "cron_add", "kanban_add"},
        ),
    ],
)
def test_each_agents_file_is_a_role_with_its_tools(user, start, path, text, has, lacks):
    write(user.home / path, text)
    child = start()
    assert "Find faults." in child["messages"][0]["content"]
    assert child["model"] == "m"
    assert has <= tools_of(child)
    assert not lacks & tools_of(child)


@pytest.mark.parametrize(
    ("parent", "wanted", "expected"),
    [
        ("claude-opus-5", "haiku", "claude-haiku-5-5"),
        ("claude-opus-5", "anthropic/claude-haiku-4-5#high", "claude-haiku-4-5"),
        ("claude-opus-5", "sonnet", "claude-opus-5"),
        ("kimi", "haiku", "kimi"),
    ],
)
def test_a_model_is_used_only_if_served_and_of_the_same_make(user, start, parent, wanted, expected):
    write(user.home / ".claude/agents/x.md", agent(f"model: {wanted}"))
    models = ["claude-opus-5", "claude-haiku-5-5", "claude-haiku-4-5", "kimi"]
    with ScriptedServer(models=models) as server:
        child = start(model=parent, server=server)
    assert child["model"] == expected


def test_a_projects_roles_wait_for_trust_and_then_outrank_the_users(user):
    assert "Roles" not in system_text(user)
    write(user.home / ".claude/agents/x.md", agent())
    write(user.home / ".gemini/agents/far.md", agent("kind: remote", name="far"))
    write(user.project / ".claude/agents/x.md", agent().replace("About", "The team's"))
    assert "- critic: About critic." in system_text(user)
    assert user.main("trust").returncode == 0
    assert "- critic: The team's critic." in system_text(user)
    assert "- far" not in user.sent["messages"][0]["content"]


def test_a_restriction_that_cannot_be_read_keeps_the_role_out(user):
    write(user.home / ".config/opencode/agents/x.md", agent("permission:\n  edit: [deny"))
    assert "critic" not in system_text(user)


def test_two_hundred_roles_fit_the_budget_and_are_found_by_words(user, server, script):
    without = len(system_text(user))
    for number in range(200):
        write(user.home / f".claude/agents/{number}.md", agent(name=f"specialist-{number}"))
    write(user.home / ".claude/agents/z.md", agent(name="z").replace("About", "Tunes Postgres"))
    assert 0 < len(system_text(user)) - without <= 6_000
    code = "try: tools.subagent('Look.', role='slow postgres')\nexcept Exception as e: print(e)"
    server.play(script(code), Reply("Done."))
    user.main("run", "--local", "m", "--policy", "yolo", "Go.")
    assert "z: Tunes Postgres" in json.dumps(user.sent["messages"][-1])


def test_installed_agents_are_roles_until_they_are_removed(user):
    write(user.project / "market/a/agents/critic.md", agent(body="As a."))
    write(user.project / "market/b/agents/critic.md", agent(body="As b."))
    assert user.main("skills", "install", "market").returncode == 0
    assert user.main("skills", "remove", "--role", "a-critic").returncode == 0
    text = system_text(user)
    assert "- b-critic: " in text
    assert "a-critic" not in text


@pytest.mark.integration
@pytest.mark.parametrize(
    ("keys", "may_write"),
    [
        ("tools: Read, Grep", False),
        ("tools: Read, Bash(git diff:*)", False),
        ("permissionMode: plan", False),
        ("tools: Read, Bash", True),
    ],
)
def test_a_role_that_only_reads_cannot_write_in_python_or_the_shell(
    user, server, script, keys, may_write
):
    write(user.home / ".generalist/agents/critic.md", agent(keys))
    write(user.project / "notes", "the text")
    writes = (
        "import os\n"
        "print(open('notes').read())\n"
        "os.system('touch by-shell')\n"
        "open('by-python', 'w')"
    )
    parent = "tools.subagent('Look.', role='critic'); open('by-parent', 'w')"
    outside = script("tools.bash('touch by-outside', outside=True)")
    server.play(script(parent), script(writes), outside, "Seen.", "Done.", "Checked.")
    assert user.main("run", "--local=m", "--policy=yolo", "Go.").returncode == 0
    assert "the text" in server.requests[2].body["messages"][-1]["content"]
    written = {file.name for file in user.project.glob("by-*")}
    assert written == {"by-parent", *(("by-shell", "by-python", "by-outside") * may_write)}
