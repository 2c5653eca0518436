"""The profile and its settings: where they are, reading them, and changing them."""
