"""The conversation on screen: one widget that lays out only what it shows."""

from generalist.tui._transcript.search import Hit
from generalist.tui._transcript.view import TranscriptView

__all__ = ["Hit", "TranscriptView"]
