"""Names that the other packages of this workspace use. They are no promise to library users."""

from typing import TYPE_CHECKING

from generalist.core._lazy import lazy_exports, lazy_regex

if TYPE_CHECKING:
    from generalist.core._budget import Spending
    from generalist.core._effects import ChangeKind
    from generalist.core._errors import CallTooEarly
    from generalist.core._events import EventListener, TurnOutcome
    from generalist.core._extensions.lifecycle import Lifecycle, delete_conversation
    from generalist.core._gate.gated_call import (
        GatedCall,
        conversation_of,
        denied_paths,
        note_step,
        release_policy,
    )
    from generalist.core._gate.handlers import DECISION_KEYS
    from generalist.core._gate.hooks import CallHooks, Report, SecretGuard
    from generalist.core._gate.permissions import REGISTRIES, PermissionHandler
    from generalist.core._gate.policies import POLICIES, Policy, PolicyTraits
    from generalist.core._limits import (
        After,
        Before,
        Limits,
        NonNegativeInt,
        PositiveFloat,
        PositiveInt,
    )
    from generalist.core._log.checkpoints import ChangeCounts, DoubtfulFile, Reverted, RevertPlan
    from generalist.core._log.conversation import subject_of
    from generalist.core._log.entries import (
        Checkpoint,
        Compaction,
        Entry,
        Epoch,
        GoalSet,
        ImagesDropped,
        ModelChosen,
        Named,
        PermissionsSet,
        QueueMoved,
        Redo,
        Retraction,
        Rewind,
        Spent,
        TakeBack,
        TurnClosed,
        Unqueued,
    )
    from generalist.core._log.journal import Journal, as_title
    from generalist.core._log.notebook import ASK_FIRST
    from generalist.core._log.storage import Match, Stored
    from generalist.core._log.transcript import as_document
    from generalist.core._loop.guidance import Adviser, AnswerFormat
    from generalist.core._loop.settings import (
        AgentSettings,
        PolicySettings,
        ToolsSettings,
    )
    from generalist.core._messages import Effort, JsonObject, StopReason
    from generalist.core._model.progress import ProgressLines
    from generalist.core._model.provider import ReplyMeter, StreamItem
    from generalist.core._model.thinking import ThinkSplitter
    from generalist.core._protocol.catch_up import events_between
    from generalist.core._protocol.encoding import prepare_to_read, to_json_text
    from generalist.core._protocol.events import Question, SessionsShown
    from generalist.core._protocol.intents import FileMatch, KeepDraft, ListSessions, as_mention
    from generalist.core._protocol.lines import kind_of
    from generalist.core._records import record
    from generalist.core._session.clients import Attachable
    from generalist.core._session.commands.catalogue import command_table
    from generalist.core._session.commands.conversations import (
        conversation_option,
        conversation_table,
    )
    from generalist.core._session.presence import Departure, Presence
    from generalist.core._session.switcher import SessionSwitcher
    from generalist.core._settings import Setting, Settings, setting
    from generalist.core._text.decoding import Encoding, decode, detect_encoding
    from generalist.core._text.display import byte_size, one_line, reveal
    from generalist.core._text.model_text import TextExcerpt, clip, in_fence, well_formed
    from generalist.core._text.names import fold_look_alikes, look_alike_paths
    from generalist.core._text.secret_rules import (
        Secret,
        declare_key_variables,
        is_secret_file_name,
        is_secret_name,
        known_key_variables,
        may_hold_secret,
        may_quote_dotenv,
        secrets_in,
        without_secrets,
    )
    from generalist.core._text.secrets import declare_secret, declared_secrets
    from generalist.core._text.terminal import TerminalText
    from generalist.core._tools.function import as_tool
    from generalist.core._tools.preview import summarise_call
    from generalist.core._tools.tool import NO_FILE_CHANGED
    from generalist.core._validators import Schemas, validator
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = [
    "ASK_FIRST",
    "DECISION_KEYS",
    "NO_FILE_CHANGED",
    "POLICIES",
    "REGISTRIES",
    "Adviser",
    "After",
    "AgentSettings",
    "AnswerFormat",
    "Attachable",
    "Before",
    "CallHooks",
    "CallTooEarly",
    "ChangeCounts",
    "ChangeKind",
    "Checkpoint",
    "Compaction",
    "Departure",
    "DoubtfulFile",
    "Effort",
    "Encoding",
    "Entry",
    "Epoch",
    "EventListener",
    "FileMatch",
    "GatedCall",
    "GoalSet",
    "ImagesDropped",
    "Journal",
    "JsonObject",
    "KeepDraft",
    "Lifecycle",
    "Limits",
    "ListSessions",
    "Match",
    "ModelChosen",
    "Named",
    "NonNegativeInt",
    "PermissionHandler",
    "PermissionsSet",
    "Policy",
    "PolicySettings",
    "PolicyTraits",
    "PositiveFloat",
    "PositiveInt",
    "Presence",
    "ProgressLines",
    "Question",
    "QueueMoved",
    "Redo",
    "ReplyMeter",
    "Report",
    "Retraction",
    "RevertPlan",
    "Reverted",
    "Rewind",
    "Schemas",
    "Secret",
    "SecretGuard",
    "SessionSwitcher",
    "SessionsShown",
    "Setting",
    "Settings",
    "Spending",
    "Spent",
    "StopReason",
    "Stored",
    "StreamItem",
    "TakeBack",
    "TerminalText",
    "TextExcerpt",
    "ThinkSplitter",
    "ToolsSettings",
    "TurnClosed",
    "TurnOutcome",
    "Unqueued",
    "as_document",
    "as_mention",
    "as_title",
    "as_tool",
    "byte_size",
    "clip",
    "command_table",
    "conversation_of",
    "conversation_option",
    "conversation_table",
    "declare_key_variables",
    "declare_secret",
    "declared_secrets",
    "decode",
    "delete_conversation",
    "denied_paths",
    "detect_encoding",
    "events_between",
    "fold_look_alikes",
    "in_fence",
    "is_secret_file_name",
    "is_secret_name",
    "kind_of",
    "known_key_variables",
    "lazy_exports",
    "lazy_regex",
    "look_alike_paths",
    "may_hold_secret",
    "may_quote_dotenv",
    "note_step",
    "one_line",
    "prepare_to_read",
    "record",
    "release_policy",
    "reveal",
    "secrets_in",
    "setting",
    "subject_of",
    "summarise_call",
    "to_json_text",
    "validator",
    "well_formed",
    "without_secrets",
]
