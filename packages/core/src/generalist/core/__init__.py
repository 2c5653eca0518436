"""Messages, events, the agent loop and the permission gate. No network, database or terminal."""

from generalist.core._errors import (
    ConfigError,
    ContextOverflow,
    GeneralistError,
    PermissionDenied,
    ProviderError,
    ReplyTooLarge,
    ToolError,
)
from generalist.core._events import (
    CallBegun,
    Event,
    EventListener,
    Notice,
    PermissionDecided,
    PromptCommitted,
    ReasoningDelta,
    ReplyCommitted,
    ReplyDiscarded,
    RequestStarted,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolOutput,
    ToolStarted,
    TurnEnded,
    TurnOutcome,
    TurnStarted,
    UsageReported,
)
from generalist.core._gate.gate import Gate
from generalist.core._gate.handlers import AlwaysAllow, AlwaysDeny, ByName, Interactive
from generalist.core._gate.permissions import Decision, PermissionHandler, PermissionRequest, Policy
from generalist.core._gate.preview import Preview, summarise_call
from generalist.core._loop.agent import Agent
from generalist.core._loop.conversation import Conversation
from generalist.core._loop.settings import AgentSettings, PolicySettings, Settings
from generalist.core._messages import (
    AssistantMessage,
    Block,
    JsonObject,
    Message,
    Reasoning,
    StopReason,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from generalist.core._model.fenced import FencedProvider
from generalist.core._model.limits import ReplyLimits, ReplyMeter
from generalist.core._model.provider import Provider, Request, StreamItem
from generalist.core._model.replies import RetryPolicy
from generalist.core._text.decoding import decode
from generalist.core._text.display import one_line, sanitise
from generalist.core._text.secrets import KEY_VARIABLES, Redactor
from generalist.core._text.shaping import clip
from generalist.core._text.thinking import ThinkSplitter
from generalist.core._tools.function import as_tool, tool
from generalist.core._tools.tool import StatefulTool, Tool, ToolContext, ToolSpec

__all__ = [
    "KEY_VARIABLES",
    "Agent",
    "AgentSettings",
    "AlwaysAllow",
    "AlwaysDeny",
    "AssistantMessage",
    "Block",
    "ByName",
    "CallBegun",
    "ConfigError",
    "ContextOverflow",
    "Conversation",
    "Decision",
    "Event",
    "EventListener",
    "FencedProvider",
    "Gate",
    "GeneralistError",
    "Interactive",
    "JsonObject",
    "Message",
    "Notice",
    "PermissionDecided",
    "PermissionDenied",
    "PermissionHandler",
    "PermissionRequest",
    "Policy",
    "PolicySettings",
    "Preview",
    "PromptCommitted",
    "Provider",
    "ProviderError",
    "Reasoning",
    "ReasoningDelta",
    "Redactor",
    "ReplyCommitted",
    "ReplyDiscarded",
    "ReplyLimits",
    "ReplyMeter",
    "ReplyTooLarge",
    "Request",
    "RequestStarted",
    "RetryPolicy",
    "Retrying",
    "Settings",
    "StatefulTool",
    "StopReason",
    "StreamItem",
    "Text",
    "TextDelta",
    "ThinkSplitter",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolFinished",
    "ToolOutput",
    "ToolResult",
    "ToolSpec",
    "ToolStarted",
    "TurnEnded",
    "TurnOutcome",
    "TurnStarted",
    "Usage",
    "UsageReported",
    "UserMessage",
    "as_tool",
    "clip",
    "decode",
    "one_line",
    "sanitise",
    "summarise_call",
    "tool",
]
