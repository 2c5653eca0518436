"""The rows around the conversation."""
