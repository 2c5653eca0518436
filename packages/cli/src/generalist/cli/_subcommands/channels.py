"""Subcommands for chat channels."""

from generalist.cli._subcommands.declaration import JSON, Subcommand

_NAMES = "telegram, discord, slack, whatsapp, email, sms or webhook"

SUBCOMMANDS = (
    Subcommand(
        "gateway start",
        "Answer on every channel until stopped. The first sender on each works in this folder.",
        "_commands.gateway:serve",
        most_words=0,
    ),
    Subcommand(
        "channel list",
        "List the channels that are set up, and who may use each.",
        "_commands.channel:list_channels",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "channel add",
        "Set a channel up, asking for what it lacks.",
        "_commands.channel:add",
        ("NAME [SETTING=VALUE]", f"{_NAMES}, and any of its settings"),
    ),
    Subcommand(
        "channel pair",
        "Print a one-time code that lets its sender in.",
        "_commands.channel:pair",
        ("NAME", "a channel"),
    ),
    Subcommand(
        "channel share",
        "Let a sender work in the project.",
        "_commands.channel:share",
        ("NAME SENDER", "a channel, and a sender's id"),
    ),
    Subcommand(
        "channel unshare",
        "Have a sender work in a private folder.",
        "_commands.channel:share",
        ("NAME SENDER", "a channel, and a sender's id"),
    ),
    Subcommand(
        "channel test",
        "Try a channel's credentials, and send a line to a chat if one is named.",
        "_commands.channel:test",
        ("NAME [CHAT]", "a channel, and a chat's id"),
    ),
    Subcommand(
        "channel remove",
        "Remove a channel with its keys and pairings, or one sender, and stop their work.",
        "_commands.channel:remove",
        ("NAME [SENDER]", "a channel, and a sender's id"),
    ),
)
