"""The agent and the conversation that it keeps."""
