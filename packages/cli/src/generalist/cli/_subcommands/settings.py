"""Subcommands for settings and keys."""

from generalist.cli._subcommands.declaration import JSON, Subcommand

_KEY = ("KEY", "a dotted name, such as agent.model")
_PROVIDER = ("PROVIDER", "a provider, or the name of a variable such as MY_API_KEY")

# Those that take words have no `most_words`, or a slip would send a key to a model as a prompt.
SUBCOMMANDS = (
    Subcommand(
        "setup",
        "Choose a provider, a key, a model, a policy and memory.",
        "_commands.setup:run",
        most_words=0,
    ),
    Subcommand(
        "config show",
        "Show the settings in force and where each came from, with secrets masked.",
        "_config.showing:show",
        ("SECTION", "only this section or setting"),
        [JSON],
        is_default=True,
    ),
    Subcommand("config get", "Print one setting.", "_config.showing:get", _KEY, [JSON]),
    Subcommand(
        "config set",
        "Write a setting to config.toml: KEY VALUE.",
        "_commands.config:set_value",
        ("WORD", """a dotted name, then its value; a list is written '["a", "b"]'"""),
    ),
    Subcommand(
        "config unset",
        "Remove a setting or a section from config.toml.",
        "_commands.config:unset_value",
        _KEY,
    ),
    Subcommand(
        "config edit",
        "Edit config.toml in $VISUAL or $EDITOR, and save it if it is valid.",
        "_commands.config:edit",
        ("FILE", "an edit that was kept, to go on with"),
        most_words=1,
    ),
    Subcommand(
        "config path", "Print where config.toml is.", "_commands.config:print_path", most_words=0
    ),
    Subcommand(
        "config reference",
        "Print an annotated config.toml with every setting.",
        "_config.reference:print_reference",
        most_words=0,
    ),
    Subcommand(
        "config backups list",
        "List the earlier versions of config.toml, newest first.",
        "_commands.config:list_backups",
        flags=[JSON],
        is_default=True,
    ),
    Subcommand(
        "config backups restore",
        "Put an earlier version back: the newest, unless one is named.",
        "_commands.config:restore_backup",
        ("BACKUP", "a path or a file name from the list"),
    ),
    Subcommand(
        "auth list",
        "List which keys are set, and where.",
        "_commands.auth:list_keys",
        flags=[JSON],
        is_default=True,
    ),
    Subcommand(
        "auth set",
        "Store a key, from a hidden prompt or from stdin.",
        "_commands.auth:set_key",
        _PROVIDER,
    ),
    Subcommand("auth remove", "Remove a stored key.", "_commands.auth:remove_key", _PROVIDER),
)
