"""`generalist channel`, and the same from `generalist setup`."""

import pytest
from dotenv import dotenv_values


def test_a_channel_is_added_listed_and_removed(operator):
    answers = b"Agent@Example.com\nimaps://mail.example.com\nit's #a \\ pass\n"
    words = "smtp_url=smtps://mail.example.com", "allow=a@example.com,b@example.com"
    assert operator.main("channel", "add", "Email", *words, piped=answers).returncode == 0
    assert "whsec_" in operator.main("channel", "add", "webhook", "port=9000").stdout
    assert "within an hour" in operator.main("channel", "add", "telegram", piped=b"1:abc\n").stdout

    listed = operator.json("channel")
    assert [(row["name"], row["ready"]) for row in listed] == [
        ("telegram", True),
        ("email", True),
        ("webhook", True),
    ]
    assert listed[1]["allowed"] == ["a@example.com", "b@example.com"]
    assert "whsec_" not in operator.main("config", "show").stdout
    stored = operator.home / ".generalist.env"
    assert dotenv_values(stored)["EMAIL_PASSWORD"] == "it's #a \\ pass"

    operator.main("channel", "remove", "telegram")
    assert [row["name"] for row in operator.json("channel", "list")] == ["email", "webhook"]
    assert "TELEGRAM" not in stored.read_text()


def test_an_allow_list_that_could_match_nobody_is_named(operator):
    operator.configure('[channels.telegram]\nallow = ["@someone"]')
    listed = operator.main("channel", env={"TELEGRAM_BOT_TOKEN": "1:abc"})
    assert "numeric user id" in listed.stdout


def test_setup_offers_a_channel(operator):
    operator.server.play("OK")
    result = operator.main("setup", piped=b"\n\n\n\ntelegram\n1:abc\n")
    assert "within an hour" in result.stdout
    assert operator.json("channel")[0]["detail"] == "for nobody yet"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["gateway", "start"], "generalist channel add"),
        (["channel", "add", "irc"], "telegram, discord"),
        (["channel", "add", "webhook", "prot=1"], "Did you mean channels.webhook.port?"),
        (["channel", "add", "webhook", "port=70000"], "less than"),
        (["channel", "add", "telegram", "1:abc"], "Leave keys out"),
        (["channel", "test", "sms"], "generalist channel add sms"),
    ],
)
def test_bad_usage_names_the_remedy(operator, words, remedy):
    result = operator.main(*words)
    assert (result.returncode, remedy in result.stderr) == (2, True)
