"""The agent, and one turn of its work."""
