"""The kinds of channel, with the settings, keys and extra of each, and the `[gateway]` section."""

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Annotated, Any

from generalist.core import ConfigError
from generalist.core._internal import Before, Settings, record, setting
from generalist.gateway._channels.channel import Channel, Credentials
from generalist.gateway._extras import how_to_install


def _digits_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _as_list(value: object) -> object:
    return [value] if type(value) is int else value


_Id = Annotated[str, Before(_digits_as_text)]


def _unset(description: str, **more: Any) -> Any:
    return setting(default=None, description=description, **more)


def _api(default: str) -> Any:
    return setting(default=default, pattern=r"^https?://", description="Where its API is.")


def _port(default: int) -> Any:
    return setting(default=default, gt=0, lt=65_536, description="The port to listen on.")


class GatewaySettings(Settings):
    """The `[gateway]` section."""

    answer_seconds: float = setting(
        default=300, gt=0, lt=1e9, description="How long a question waits before it counts as no."
    )
    idle_seconds: float = setting(
        default=600, ge=0, lt=1e9, description="How long a quiet chat keeps its Python kernel."
    )


class ChannelSettings(Settings):
    """What every `[channels.NAME]` section has."""

    seat: str | None = _unset("The `[seats.NAME]` that its chats have, in place of the sandbox.")


class _WithAllowList(ChannelSettings):
    allow: Annotated[tuple[_Id, ...], Before(_as_list)] = setting(
        default=(), description="The senders who need no pairing."
    )


class _Listening(Settings):
    host: str = setting(default="127.0.0.1", description="The address to listen on.")


class TelegramSettings(_WithAllowList):
    api_url: str = _api("https://api.telegram.org")


class DiscordSettings(_WithAllowList):
    api_url: str = _api("https://discord.com/api/v10")


class SlackSettings(_WithAllowList):
    api_url: str = _api("https://slack.com/api")


class WhatsAppSettings(_Listening, _WithAllowList):
    port: int = _port(8788)
    phone_number_id: _Id | None = _unset("The phone number's id, from Meta's dashboard.")
    api_url: str = _api("https://graph.facebook.com")


class SmsSettings(_Listening, _WithAllowList):
    port: int = _port(8789)
    account_sid: str | None = _unset("The Twilio account, which begins with AC.")
    number: str | None = _unset("The Twilio number, as +15551234567.")
    public_url: str | None = _unset("The webhook's URL, as Twilio has it.", pattern=r"^https?://")
    api_url: str = _api("https://api.twilio.com")


class EmailSettings(_WithAllowList):
    address: str | None = _unset("The address of a mailbox for the agent alone.")
    username: str | None = _unset("The login, if that is not the address.")
    imap_url: str | None = _unset(
        "As imaps://HOST, or imap://HOST:PORT.",
        pattern=r"^imaps?://",
        example="imaps://example.com",
    )
    smtp_url: str | None = _unset(
        "As smtps://HOST, or smtp://HOST:PORT.",
        pattern=r"^smtps?://",
        example="smtps://example.com",
    )


class WebhookSettings(_Listening, ChannelSettings):
    port: int = _port(8787)
    secret: str | None = _unset("What requests and replies are signed with, as whsec_BASE64.")
    reply_url: str | None = _unset("Where replies are posted.", pattern=r"^https?://")


@record
class ChannelKind:
    """What is known of a platform without importing its SDK. `CHANNELS` has one for each."""

    name: str
    settings: type[ChannelSettings]
    sdk: str
    """The module that its extra installs."""
    keys: tuple[str, ...] = ()
    """The variables that it needs."""
    required: tuple[str, ...] = ()
    """The settings that it needs."""
    plain_id: Callable[[str], str] = str.strip
    """A sender's id, in the one spelling that is compared."""
    id_form: tuple[str, str] = (".+", "")
    """A pattern that such an id must match, and the same in words."""

    @property
    def is_guarded(self) -> bool:
        """Whether senders are let in one by one. Otherwise a secret is the only credential."""
        return issubclass(self.settings, _WithAllowList)

    def member_id(self, sender: str) -> str:
        """All who hold a channel's secret count as one, since each can claim any name."""
        return self.plain_id(sender) if self.is_guarded else ""

    def problem(self, settings: ChannelSettings, variables: Mapping[str, str]) -> str:
        """Why it cannot start, and what to do about that. It is empty if nothing is wrong."""
        missing = [name for name in self.required if not getattr(settings, name)]
        missing += [key for key in self.keys if not variables.get(key)]
        if missing:
            return f"It needs {', '.join(missing)}. Run `generalist channel add {self.name}`."
        pattern, description = self.id_form
        for id in getattr(settings, "allow", ()):
            if not re.fullmatch(pattern, self.plain_id(id)):
                return f"Its allow list has {id!r}. Each entry must be {description}."
        return how_to_install(self.sdk, self.name)

    def open(self, settings: ChannelSettings, credentials: Credentials) -> Channel:
        if problem := self.problem(settings, credentials.keys):
            raise ConfigError(problem)
        module = import_module(f"generalist.gateway._channels.{self.name}")
        channel: Channel = module.CHANNEL(settings, credentials)
        return channel


def _phone(id: str) -> str:
    if any(map(str.isalpha, id)):  # WhatsApp has such ids for people who hide their numbers.
        return id.strip()
    return "".join(filter(str.isdigit, id))


_NUMBER = r"\d+", "one numeric user id, not a name"
_PHONE = r"[1-9]\d{3,14}|[A-Z]{2}\.\S+", "one number, with its country code"
_KINDS = (
    ChannelKind("telegram", TelegramSettings, "telegram", ("TELEGRAM_BOT_TOKEN",), id_form=_NUMBER),
    ChannelKind("discord", DiscordSettings, "discord", ("DISCORD_BOT_TOKEN",), id_form=_NUMBER),
    ChannelKind(
        "slack",
        SlackSettings,
        "slack_sdk",
        ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"),
        id_form=(r"[A-Z0-9]+", "a member id, such as U012AB3CD"),
    ),
    ChannelKind(
        "whatsapp",
        WhatsAppSettings,
        "pywa",
        ("WHATSAPP_TOKEN", "WHATSAPP_APP_SECRET", "WHATSAPP_VERIFY_TOKEN"),
        required=("phone_number_id",),
        plain_id=_phone,
        id_form=_PHONE,
    ),
    ChannelKind(
        "email",
        EmailSettings,
        "imapclient",
        ("EMAIL_PASSWORD",),
        required=("address", "imap_url", "smtp_url"),
        plain_id=lambda id: id.strip().lower(),
        id_form=(r"[^\s@,*<]+@[^\s@,*>]+", "one whole address"),
    ),
    ChannelKind(
        "sms",
        SmsSettings,
        "twilio",
        ("TWILIO_AUTH_TOKEN",),
        required=("account_sid", "number", "public_url"),
        plain_id=_phone,
        id_form=_PHONE,
    ),
    ChannelKind("webhook", WebhookSettings, "standardwebhooks", required=("secret",)),
)
CHANNELS: Mapping[str, ChannelKind] = {kind.name: kind for kind in _KINDS}
