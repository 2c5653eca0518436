"""The exception tree. Every message is written for the person or model who must act on it."""


class GeneralistError(Exception):
    """The root of every error that generalist raises on purpose."""


class ConfigError(GeneralistError):
    """A flag, variable or setting is missing or wrong."""


class MissingKey(ConfigError):
    """No provider was chosen, or the chosen one has no key."""


class ProviderError(GeneralistError):
    """A request to a model failed.

    The agent tries again when `retryable` is set, after `retry_after` seconds if that is given.
    """

    def __init__(
        self, message: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class ContextOverflow(ProviderError):
    """The request was larger than the model's context window."""


class AuthFailed(ProviderError):
    """The key is wrong, or does not allow this. It is never retried."""


class OutOfCredit(ProviderError):
    """The account has no credit, or has reached a spending limit. It is never retried."""


class RateLimited(ProviderError):
    """Too many requests or tokens, for now."""


class ModelNotFound(ProviderError):
    """The server has no such model."""


class StreamStalled(ProviderError):
    """The server sent nothing for too long."""


class ImageRejected(ProviderError):
    """The server refused an image. The agent puts notes in place of the images, and goes on."""


class CallUnreadable(ProviderError):
    """The server could not parse a call that its model wrote. The same request is not retried."""


class ToolsUnsupported(ProviderError):
    """The server takes no tools for this model, though it may answer a request without them."""


class ReplyTooLarge(ProviderError):
    """A reply crossed one of the `ReplyLimits`."""


class ContextExhausted(GeneralistError):
    """The request is over the hard cap, and compaction cannot bring it under."""


class StorageError(GeneralistError):
    """A conversation could not be read or written."""


class NotStored(StorageError):
    """No conversation or save in this scope matches the reference."""


class NameTaken(StorageError):
    """There is already a save with this name."""


class CommandError(GeneralistError):
    """A slash command could not do what was asked."""


class ToolError(GeneralistError):
    """A tool could not do what was asked. The model reads the message."""


class CallTooEarly(ToolError):
    """Raised by `before_tool` if the model must be told something first. The turn goes on."""


class PermissionDenied(ToolError):
    """The gate refused a call. The turn ends even if this is caught."""
