"""The append-only record of a conversation, and where it is kept."""
