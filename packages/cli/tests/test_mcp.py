import json


def test_add_list_and_remove(user):
    file = user.home / ".generalist" / "mcp.json"
    user.main("mcp", "add", "far", "https://example.com/mcp", "--header", "X-Key: ${KEY}")
    user.main("mcp", "add", "near", "--env", "A=b=c", "--", "npx", "-y", "--env", "x")
    assert json.loads(file.read_text())["servers"] == {
        "far": {"url": "https://example.com/mcp", "headers": {"X-Key": "${KEY}"}},
        "near": {"command": "npx", "args": ["-y", "--env", "x"], "env": {"A": "b=c"}},
    }
    assert user.main("mcp", "add", "near", "other").returncode == 2
    assert user.main("mcp", "remove", "near").returncode == 0
    tried = user.main("mcp", "test")
    assert (tried.returncode, "KEY is not set" in tried.stderr) == (1, True)
    listed = user.main("mcp", "list", env={"KEY": "sesame"})
    assert listed.stdout.split() == ["far", "configured", "https://example.com/mcp"]
