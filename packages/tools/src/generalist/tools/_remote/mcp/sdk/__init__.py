"""All that imports the SDK, which takes over a second: load this in a thread."""
