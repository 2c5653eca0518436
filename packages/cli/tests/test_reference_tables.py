"""The docs' reference tables come from the code. `UPDATE_DOCS=1 pytest` rewrites them."""

import os
import re
from pathlib import Path

from generalist.cli._config.file import NAMED, SECTIONS
from generalist.core._internal import command_table
from generalist.repl._live.keys import KEYS as LINE_MODE_KEYS
from generalist.tui._key_table import KEYS as DASHBOARD_KEYS

DOCS = Path(__file__).parents[3] / "docs"


def assert_table(page, marker, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)
    text = (DOCS / page).read_text()
    old = re.search(rf"<!-- {marker} -->\n.*<!-- /{marker} -->", text, re.DOTALL)[0]
    new = f"<!-- {marker} -->\n{table}\n<!-- /{marker} -->"
    if os.environ.get("UPDATE_DOCS"):
        (DOCS / page).write_text(text.replace(old, new))
    else:
        assert old == new, __doc__


def test_every_setting_is_documented():
    sections = SECTIONS | {f"{kind}.NAME": model for kind, model in NAMED.items()}
    undescribed = [
        f"[{section}] {name}"
        for section, model in sections.items()
        for name, field in model.declared.items()
        if not field.description
    ]
    assert not undescribed, "`config reference` needs a Field(description=...) for each setting."


def test_every_command_is_documented():
    table = command_table()
    rows = [[f"`{usage}`", summary] for usage, summary in table.rows]
    assert_table("../packages/core/docs/commands.md", "commands", table.columns, rows)


def test_every_key_is_documented():
    assert_table("terminal.md", "keys", DASHBOARD_KEYS.columns, DASHBOARD_KEYS.rows)
    line_mode = "../packages/repl/docs/line-mode.md"
    assert_table(line_mode, "keys", LINE_MODE_KEYS.columns, LINE_MODE_KEYS.rows)


def test_the_example_is_the_reference(user):
    reference, example = user.main("config", "reference").stdout, DOCS / "config.example.toml"
    if os.environ.get("UPDATE_DOCS"):
        example.write_text(reference)
    assert example.read_text() == reference, __doc__


def test_every_line_of_the_example_can_be_switched_on(user):
    example = (DOCS / "config.example.toml").read_text()
    user.configure(re.sub(r"^# (\w+ = |\[)", r"\1", example, flags=re.MULTILINE))
    shown = user.main("config", "show")
    assert (shown.returncode, shown.stderr) == (0, "")
