"""Each channel's real SDK, against a stand-in for its platform."""

import re
from types import SimpleNamespace

import pytest

from chat_platforms import Discord, Slack, Sms, Telegram, Webhook, WhatsApp

OWNER = "allow = [1001]"
HOSTILE = "@everyone <!channel> <@1> **bold** [text](https://a.example/x_y)\n# Big"


@pytest.fixture
def platform(request):
    with request.param() as platform:
        yield platform


def on(*platforms):
    return pytest.mark.parametrize("platform", platforms, indirect=True)


@on(Telegram, Discord, Slack, WhatsApp, Sms)
def test_only_the_paired_are_answered_once_and_in_full(operator, gateway, platform):
    process = gateway(platform, each="allow = []")
    long = " ".join(f"word{number}😀&_" for number in range(900))
    operator.server.play("Hello.", long)
    code = operator.main("channel", "pair", platform.name).stdout.split()[-1]

    platform.say("let me in")
    platform.say(code.lower())
    assert "You are paired" in platform.wait(1)
    platform.say(code, sender=platform.stranger)
    platform.say("me too", sender=platform.stranger)
    platform.say("hi é", id=9000)
    assert platform.wait(2) == "Hello."
    platform.say("hi é", id=9000)
    platform.throttle = 1
    platform.say("more")
    while "word899" not in platform.sent[-1].text:
        platform.wait(len(platform.sent) + 1)

    assert operator.prompts == ["hi é", "more"]
    assert {sent.chat for sent in platform.sent} == {platform.owner}
    parts = [sent.text for sent in platform.sent[2:]]
    assert all(len(part.encode("utf-16-le")) <= 2 * platform.limit for part in parts)
    assert re.findall(r"word\d+", " ".join(parts)) == re.findall(r"word\d+", long)
    assert f"{platform.stranger} is not allowed" in gateway.log()
    process.terminate()
    assert process.wait() == 0


@on(Telegram, Discord, Slack, WhatsApp, Sms)
def test_a_channel_can_be_tested_and_a_bad_key_is_not_shown(operator, platform):
    # These are real processes, since some SDKs give warnings, which are errors under pytest.
    operator.configure(f"[channels.{platform.name}]\n{platform.config}")
    result = operator.run("channel", "test", platform.name, "1001", env=platform.keys)
    assert result.stdout.startswith(f"{platform.name} works, as "), result.stderr
    assert platform.sent[0][:2] == ("1001", "This is a test from generalist.")

    wrong = dict.fromkeys(platform.keys, "7:not-the-right-key")
    result = operator.run("channel", "test", platform.name, env=wrong)
    assert (result.returncode, "not-the-right" in result.stderr) == (1, False)


@on(Telegram, Discord, Slack)
def test_in_a_group_it_answers_mentions_and_pings_nobody(operator, gateway, platform):
    gateway(platform, each=OWNER)
    operator.server.play(HOSTILE)
    platform.say("just chatting", group=True)
    platform.mention("speak")
    text = platform.wait(1)
    request = platform.sent[0].request

    assert operator.prompts == ["speak"]
    if platform.name == "telegram":
        assert (text, "parse_mode" in request) == (HOSTILE.replace("@", "@\u200b"), False)
    elif platform.name == "discord":
        assert request["allowed_mentions"]["parse"] == []
        assert text == (
            "@\u200beveryone \\<!channel\\> \\<@1\\> \\*\\*bold\\*\\* "
            "\\[text\\](https://a.example/x_y)\n\\# Big"
        )
    else:
        assert ("<" in text, request["mrkdwn"], request["thread_ts"]) == (False, False, "3.1")


@on(WhatsApp, Sms)
def test_a_forged_or_stale_request_is_refused(operator, gateway, platform):
    gateway(platform, each='allow = "+1 (001)"')
    operator.server.play("Yes.")
    assert platform.say("forged", forged=True) == platform.say("stale", age=100_000) == 401
    assert platform.say("real") == 200
    assert (platform.wait(1), operator.prompts) == ("Yes.", ["real"])
    if platform.name == "whatsapp":
        query = "/whatsapp?hub.mode=subscribe&hub.challenge=77&hub.verify_token="
        assert platform.post(f"{query}guess", None, {}, "GET") == 403
        assert platform.post(f"{query}whatsapp-verify", None, {}, "GET") == 200
        assert platform.answer == "77"


@on(Discord, Slack)
def test_it_connects_again_after_a_drop(operator, gateway, platform, until):
    gateway(platform, each=OWNER)
    operator.server.play("Back.")
    platform.run(platform.socket.close(code=4000))
    until(lambda: gateway.log().count("Listening") == 2)
    platform.say("there?")
    assert platform.wait(1) == "Back."


def test_channels_that_fail_do_not_stop_the_rest(operator, gateway, until):
    with Telegram() as refused, Sms() as throttled, Webhook() as hook:
        throttled.throttle = 1000
        revoked = {"TELEGRAM_BOT_TOKEN": "1:revoked-token"}
        operator.server.play("Stuck.", "Fine.")
        start = {"listening": 2, "more": "allow = [1001]\n[channels.slack]\nallow = []"}
        wrong = SimpleNamespace(name="telegram", config=refused.config, keys=revoked)
        gateway(wrong, hook, throttled, **start)
        throttled.say("one")
        until(lambda: "sms: Cannot send" in gateway.log())
        hook.say("two")
        assert hook.wait(1) == "Fine."
    assert "slack cannot start. It needs SLACK_BOT_TOKEN" in gateway.log()
    assert re.search("refuses TELEGRAM_BOT_TOKEN.* Trying again in 1 s", gateway.log())
