"""What counts as a secret, and how it is masked. Tokens are joined, so no scanner reports them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.core import Agent, Conversation, Gate, Redactor, UserMessage
from generalist.core._internal import secrets_in, without_secrets

BODY = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL3oR5"
SHA = "9c478b0e6b9421f42440" + "37a81fcdda5b9da2ef00"
UUID = "-".join(["3f2b8c1e", "7a4d", "4e9b", "b6c0", "51d8e2a7f934"])
TOKENS = [
    *(start + BODY for start in ("sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "ghp_", "hf_")),
    *(start + BODY for start in ("github_pat_", "glpat-", "xoxb-12-", "AIza", "npm_", "gsk_")),
    "ya29." + BODY,
    ".".join(["SG", BODY[:22], BODY]),
    "AKIA" + "Q3EGRW5T7YUIOP2A",
    ".".join(["eyJ" + BODY, "eyJ" + BODY, BODY]),
]
KEY = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", BODY * 2, BODY * 2, "q7Zt==", "-----END RSA KEY-----"]
)


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("around", ["{}", "a={}\n", "'x\\n{}'", "https://me:{}@host/"])
def test_a_well_known_token_is_masked(token, around):
    assert Redactor().mask(around.format(token)) == around.format("[redacted]")


def test_a_private_key_is_masked_plain_numbered_escaped_and_cut_short():
    numbered = "".join(f"{n}\t{line}\n" for n, line in enumerate(KEY.splitlines()))
    for text in (KEY, numbered, KEY[:150]):
        masked = Redactor().mask(text)
        assert BODY not in masked
        assert "q7Zt" not in masked
        assert masked.count("\n") == text.count("\n")
    assert json.loads(Redactor().mask(json.dumps(KEY))) == Redactor().mask(KEY)


@pytest.mark.parametrize(
    "text",
    [
        "task-" + BODY,
        "sk-folding-cube-with-a-long-class-name",
        "sk-" + "x" * 40,
        "sk-your-openai-api-key-goes-here",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "hf_hub_download_with_a_very_long_function_name",
        "commit 9c478b0e6b9421f4244037a81fcdda5b9da2ef00",
        "if line == '-----BEGIN " + "PRIVATE KEY-----':\n    return read_the_rest(lines)",
    ],
)
def test_what_only_resembles_a_token_is_left(text):
    assert Redactor().mask(text) == text


@pytest.mark.parametrize(
    "key", ["lm-studio", "sk-no-key-required", "not-needed", "your-api-key-here", "<your key>"]
)
def test_a_placeholder_key_censors_nothing(key):
    assert Redactor([key]).mask(f"KEY={key}") == f"KEY={key}"


@pytest.mark.parametrize(
    "line",
    [
        "PORT=8000",
        "MAX_TOKENS=4096",
        "AUTH_ENABLED=true",
        "TOKEN_URL=https://example.com/oauth/token",
        "SSH_KEY=/home/me/.ssh/id_rsa",
        "AUTH_PROVIDER=google-oauth2",
        "SORT_KEY=created_at",
        "POSTGRES_PASSWORD=postgres",
        "API_KEY=${OTHER_KEY}",
        "DATABASE_URL=postgres://user:password@localhost/app",
        "GIT_COMMIT=9c478b0e6b9421f4244037a81fcdda5b9da2ef00",
        "MODEL=Qwen2.5-Coder-32B-Instruct",
        "LLM=Meta-Llama-3-8B-Instruct-Q4_K_M",
        "GOOGLE_APPLICATION_CREDENTIALS=service-account.json",
        "GOOGLE_APPLICATION_CREDENTIALS=shop-4f3a9c1b2d7e.json",
        "SSL_KEY=certs/server.key",
        "SSL_KEY=/Users/me/Keys/server",
        "JWT_PRIVATE_KEY=config/jwt/private.pem",
        "DB_PASSWORD=/run/secrets/db_password",
        "AUTH_STRATEGY=authorization_code",
        "AUTH_FLOW=client_credentials",
        "PASSWORD_HASHER=argon2id",
        "PASSWORD_HASHING=pbkdf2_sha256",
        "AUTH_REDIRECT=/dashboard",
        "AUTH_LANDING=/account/sign-in",
        f"GIT_REV={SHA}",
        f"SOURCE=https://github.com/me/shop/archive/{SHA}.zip",
        f"AUTHORITY=https://login.test/{UUID}/v2.0",
        f"AZURE_CLIENT_ID={UUID}",
        "AWS_SECRET_ID=prod/shop/database-login",
        "REGISTRY=http://localhost:4873/@shop/cart",
        "DOCS=https://a.test/how-to-set-up-k8s-for-web3-in-2025",
        "BASE=python:slim@sha256:9c47",
        "CONTACT=mailto:me@a.test",
    ],
)
def test_an_ordinary_setting_is_no_secret(line):
    assert secrets_in(*line.split("=", 1), is_dotenv=True) == []


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("DB_PASSWD=tr0ub4dor&3", "DB_PASSWD=[redacted]"),
        ("TOKEN=my-secret-token", "TOKEN=[redacted]"),
        ("SECRET_KEY_BASE=0f3c9d2e77", "SECRET_KEY_BASE=[redacted]"),
        (f"MAILER={BODY}", "MAILER=[redacted]"),
        ("DB=mysql://app:p%40ss-w0rd@db/app", "DB=mysql://app:[redacted]@db/app"),
        ("DB=redis://:hunter2@db", "DB=redis://:[redacted]@db"),
        ("DB=Server=db;Password=tr0ub4dor3;Port=1", "DB=Server=db;Password=[redacted];Port=1"),
        (
            "FEED=https://a.test/?api_key=k3y-9f8e7d&n=1",
            "FEED=https://a.test/?api_key=[redacted]&n=1",
        ),
        (f"WEBHOOK_URL=https://a.test/{BODY}", "WEBHOOK_URL=https://a.test/[redacted]"),
    ],
)
def test_only_the_secret_part_of_a_setting_is_masked(line, masked):
    assert Redactor(secrets_in(*line.split("=", 1), is_dotenv=True)).mask(line) == masked


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("DISCORD_WEBHOOK_URL=https://a.test/api/webhooks/123/{}", "-".join([BODY[:9], "x_Y"] * 4)),
        ("SLACK_WEBHOOK_URL=https://a.test/services/T01/B02/{}", "qWeRtYuIoPaS" + "dFgHjK1LzXcV"),
        ("RPC_URL=https://a.test/v2/{}", BODY[:32]),
        ("RPC_URL=https://a.test/v2/{}", "QWRTYPkjhgfd" + "ZXCVBNmnbvcx"),
        ("NODE=wss://a.test/{}/", SHA),
        ("PING_URL=https://a.test/{}", UUID),
        ("DATABASE_URL=postgresql://app:{}@db/x", "Xy7/kq9" + "Lm2+w"),
        ("GIT_REMOTE=https://{}@a.test/x.git", SHA[:32]),
        ("DB_CONN=app:{}@tcp(db:3306)/app", "Yk49d" + "kQpw2"),
        ("DB_CONN=app:{}@db:3306/app", "Yk49d" + "kQpw2"),
        ("VAULT_SECRET_ID={}", UUID),
        ("HEROKU_API={}", UUID),
        ("AWS_SECRET_ACCESS_KEY={}", "/".join(["", "abcdEFGH1234ijkl", "mnopQRST5678uvwxYZab12"])),
        ("MAIL_PASSWORD={}", "qwhzkxmv" + "bnrtplsd"),
        ("PASSPHRASE={}", "correct-horse-battery-staple"),
    ],
)
def test_a_real_secret_is_masked_in_its_line_and_alone(line, secret):
    redactor = Redactor(secrets_in(*line.format(secret).split("=", 1), is_dotenv=True))
    assert redactor.mask(line.format(secret)) == line.format("[redacted]")
    assert redactor.mask(secret) == "[redacted]"


@pytest.mark.parametrize(
    ("line", "value", "source"),
    [
        ("POSTGRES_PASSWORD={}", "myproject_dev", "import myproject_dev.settings"),
        ("POSTGRES_PASSWORD={}", "my-project-dev", "container_name: my-project-dev"),
        ("DATABASE_URL=postgres://app:{}@db/app", "app", 'TestClient(app=app), {"app": app}'),
        ("DB_CONN=app:{}@tcp(db)/app", "app", "uvicorn app:app"),
        ("STORAGE_KEY={}", "user_preferences", "def load_user_preferences():"),
        ("TEST_USER_PASSWORD={}", "password123", 'login("me", "password123")'),
        ("JWT_SECRET={}", "server.signing.key", "config.server.signing.key"),
    ],
)
def test_a_weak_value_is_masked_in_its_line_and_censors_no_source(line, value, source):
    redactor = Redactor(secrets_in(*line.format(value).split("=", 1), is_dotenv=True))
    assert redactor.mask(source) == source
    streamed = "".join(map(redactor.feed, line.format(value))) + redactor.flush()
    assert streamed == line.format("[redacted]")


@pytest.mark.parametrize("start", ["", "https://a.test/", "a:", "/"])
@pytest.mark.parametrize("unit", ["a", "aB1", "/a", "a.", "a:@", "://a:/", "Abc", "@"])
def test_a_huge_setting_is_got_through(start, unit):
    """Quadratic work would take minutes over this."""
    assert (
        secrets_in("KEY", start + unit * (200_000 // len(unit)) + "!", is_dotenv=True) is not None
    )


def test_a_password_that_is_a_word_is_masked_only_after_its_name():
    redactor = Redactor(secrets_in("DB_PASS", "shop"))
    text = "import shop\nDB_PASS=shop\n{'DB_PASS': 'shop'}\nDB_PASS=shopping"
    expected = "import shop\nDB_PASS=[redacted]\n{'DB_PASS': '[redacted]'}\nDB_PASS=shopping"
    assert redactor.mask(text) == expected


def test_variables_are_withheld_by_name_or_by_value():
    secret = dict.fromkeys(["GITHUB_PAT", "DB_PASSWD", "MYSQL_PWD", "SMTP_PASS", "NPM_AUTH"], "1")
    secret |= {"DB": "postgres://a:b@c/d", "REMOTE": TOKENS[0]}
    secret |= {"CONN": "a:b@tcp(c)/d", "ORIGIN": f"https://{SHA}@a.test", "PG": "pg://a:b/c@d"}
    usual = dict.fromkeys(["PATH", "PWD", "OLDPWD", "GIT_AUTHOR_NAME", "SSH_AUTH_SOCK"], "1")
    assert without_secrets(secret | usual) == usual


PIECES = [*TOKENS[::4], KEY, "open-sesame-4", "2", "DB_PASS", "=", "shop", "ta", "sk-", " ", "\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.integers(1, 40))
def test_a_stream_is_masked_as_the_whole_text_would_be(pieces, size):
    redactor = Redactor(["open-sesame-4", "open-sesame-42", *secrets_in("DB_PASS", "shop")])
    text = "".join(pieces)
    fed = [redactor.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(fed) + redactor.flush() == redactor.mask(text)


def test_a_pause_gives_up_a_few_letters_and_never_the_rest_of_a_secret():
    redactor = Redactor(["yellow-submarine-9"])
    assert redactor.feed("read" + "y") + redactor.release() == "ready"
    assert redactor.feed("ellow-sub") + redactor.release() == ""
    assert redactor.feed("marine-9!") + redactor.flush() == "[redacted]!"


@pytest.mark.parametrize("unit", ["sk-", "eyJ", "-eyJ", "SG.", KEY[:31], "DB_PASS ", "a://b:"])
def test_a_flood_of_beginnings_is_got_through(unit):
    """Quadratic work would take hours over this."""
    redactor = Redactor(secrets_in("DB_PASS", "shop"))
    text = unit * (1_000_000 // len(unit))
    assert redactor.feed(text) + redactor.flush()
    assert without_secrets({"A": text}) is not None


async def test_a_conversation_from_before_a_secret_was_known_is_masked_when_sent(model):
    provider = model("Ok.")
    stored = Conversation([UserMessage(f"it is open-sesame-42 or {TOKENS[0]}")])
    gate = Gate(secrets=["open-sesame-42"])
    await Agent(provider, gate=gate, conversation=stored, system="open-sesame-42").run(TOKENS[1])

    [request] = provider.requests
    assert request.system == "[redacted]"
    assert [each.text for each in request.messages] == [
        "it is [redacted] or [redacted]",
        "[redacted]",
    ]
    assert stored.messages[1].text == "[redacted]"
