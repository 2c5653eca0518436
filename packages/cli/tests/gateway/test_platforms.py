"""Each channel's real SDK, against a stand-in for its platform."""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from chat_platforms import Discord, Slack, Sms, Telegram, Webhook, WhatsApp
from generalist.conformance import Call, Reply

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


@on(Telegram)
def test_a_groups_topic_can_be_tested(operator, platform):
    operator.configure(f"[channels.telegram]\n{platform.config}")
    result = operator.run("channel", "test", "telegram", "-100123/7", env=platform.keys)
    assert result.returncode == 0, result.stderr
    [sent] = platform.sent
    assert (sent.chat, sent.request["message_thread_id"]) == ("-100123", "7")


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


def test_each_telegram_topic_is_a_conversation_with_its_own_questions(operator, gateway, until):
    def said_to_the_model():
        return str(operator.server.requests[-1].body["messages"])

    with Telegram() as telegram:
        gateway(telegram, each=OWNER, flags=("--policy", "standard"))
        script = Reply(calls=[Call("python", {"code": "print(1)"})])
        operator.server.play("Five.", script, "General.", "Again.")
        telegram.say_in(5, "not for the bot", group=True)
        telegram.say_in(6, None, forum_topic_created={"name": "New", "icon_color": 1})
        telegram.say_in(5, "@agent_bot apples", group=True)
        assert telegram.wait(1) == "Five."
        telegram.say_in(6, "pears")
        assert "print(1)" in telegram.wait(2)
        assert "apples" not in said_to_the_model()
        # A chain of replies is no topic, and this group has since been given a new id.
        telegram.moved["-7"] = -1007
        telegram.say("@agent_bot plums", group=True, message_thread_id=9)
        assert telegram.wait(3) == "General."
        telegram.moved.clear()
        telegram.say_in(5, "@agent_bot more", group=True)
        assert telegram.wait(4) == "Again."
        assert "apples" in said_to_the_model()
        assert "plums" not in said_to_the_model()
        until(lambda: ("1001", "6") in telegram.typing)
    places = [(sent.chat, sent.request.get("message_thread_id")) for sent in telegram.sent]
    assert places == [("-7", "5"), ("1001", "6"), ("-1007", None), ("-7", "5")]


def test_a_refusal_is_final_and_is_made_known_on_every_platform(operator, gateway, until):
    with ExitStack() as running:
        kinds = (Telegram, Discord, Slack, WhatsApp, Sms)
        platforms = [running.enter_context(kind()) for kind in kinds]
        gateway(*platforms, each=OWNER)
        for platform in platforms:
            platform.refusals = 1
            platform.say("/status")
        until(lambda: gateway.log().count("is given up") == len(platforms))
        for platform in platforms:
            platform.say("/stop", **({"thread_ts": "1.1"} if platform.name == "slack" else {}))
        for platform in platforms:
            assert platform.wait(2) == "Nothing is running."
            assert platform.sent[0].text.startswith("An earlier message could not be delivered.")
        # Once the platforms have closed, the gateway tries to connect to them again.
        assert "Trying again" not in gateway.log()
    assert platforms[2].sent[1].request["thread_ts"] == "1.1"
    assert "Send Messages in Threads" in gateway.log()
    kept = operator.json("channel", "undelivered")
    assert [row["channel"] for row in kept] == [platform.name for platform in platforms]
    assert all(row["text"].startswith("Idle") for row in kept)


def test_a_failure_that_is_reported_later_is_logged_and_made_up_for(operator, gateway):
    with WhatsApp() as whatsapp, Sms() as sms:
        gateway(whatsapp, sms, each=OWNER)
        for platform in (whatsapp, sms):
            missed = platform.ask("/status")
            platform.ask("/stop")
            platform.ask("/stop")  # By now the first two are known to have been taken.
            assert platform.report(2, forged=True) == 401
            assert platform.report(2, "delivered") < 300
            assert platform.report(0) == platform.report(0) < 300
            assert platform.report(1, may_pass=False) < 300
            assert gateway.log().count(f"{platform.name}: A message to 1001 did not arrive") == 2
            assert missed in operator.main("channel", "undelivered").stdout

            platform.say("/stop")
            assert platform.wait(6) == "Nothing is running."
            notice, again = (sent.text for sent in platform.sent[3:5])
            assert "could not be delivered" in notice
            assert again == missed
            # Neither a repeated report nor the failure of a notice brings another message.
            platform.report(0)
            platform.report(3)
            assert platform.ask("/stop") == "Nothing is running."
    assert "131047" in gateway.log()
    assert "30003" in gateway.log()


@on(Sms)
def test_a_yes_by_sms_needs_a_long_code_that_only_the_real_phone_gets(operator, gateway, platform):
    gateway(platform, each=f'allow = ["{platform.owner}"]', flags=("--policy", "standard"))
    operator.server.play(Reply(calls=[Call("python", {"code": "print(1)"})]), "Ran.")
    platform.say("run it")
    code = re.search(r"yes (\d{8}):", platform.wait(1))[1]
    platform.say(f"yes {code[:4]}")
    assert "still waits" in platform.wait(2)
    platform.say(f"yes {code}")
    assert platform.wait(3) == "Ran."
