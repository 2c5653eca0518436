"""Subcommands for hooks and plugins."""

from generalist.cli._subcommands.declaration import JSON, Flag, Subcommand, amount, flag, switch

_EVENTS = "agent_start, agent_end, turn_start, turn_end, before_tool or after_tool"


def _of_hook(name: str, metavar: str, help: str, **details: object) -> Flag:
    return flag(
        f"--{name}", dest=f"hook_{name}", default=None, metavar=metavar, help=help, **details
    )


def _grant(kind: str, metavar: str, help: str) -> Flag:
    return flag(f"--allow-{kind}", action="append", default=[], metavar=metavar, help=help)


SUBCOMMANDS = (
    Subcommand(
        "hooks list",
        "List your hooks.",
        "_commands.hooks:show",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "hooks add",
        "Run a command at an event: --event EVENT -- COMMAND [ARGUMENT...].",
        "_commands.hooks:add",
        ("COMMAND", "after --, a program and its arguments, or one quoted line for the shell"),
        [
            _of_hook("event", "EVENT", _EVENTS),
            _of_hook("tool", "GLOB", "only for tools with such a name"),
            _of_hook("timeout", "SECONDS", "how long it may take (10)", type=amount),
            _of_hook("python", "MODULE:FUNCTION", "a function to call, in place of a command"),
        ],
    ),
    Subcommand(
        "hooks remove",
        "Remove a hook.",
        "_commands.hooks:remove",
        ("NUMBER", "as `hooks list` shows it"),
        most_words=1,
    ),
    Subcommand(
        "plugins list",
        "List the WASM plugins and Python extensions.",
        "_commands.plugins:show",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "plugins install",
        "Install a WASM tool, which can reach only what you grant it here.",
        "_commands.plugins:install",
        ("FOLDER", "a folder with a plugin.toml, or that file"),
        [
            _grant("read", "FOLDER", "let it read this folder"),
            _grant("write", "FOLDER", "let it read and change this folder"),
            _grant("env", "NAME", "let it see this variable"),
            _grant("host", "HOST[:PORT]", "let it make GET requests to this host"),
            switch("--replace", "replace the plugin of that name, and its grants"),
        ],
        most_words=1,
    ),
    Subcommand(
        "plugins remove",
        "Remove a WASM plugin.",
        "_commands.plugins:remove",
        ("NAME", "the plugin"),
        most_words=1,
    ),
)
