"""The tools that read, change and search files."""
