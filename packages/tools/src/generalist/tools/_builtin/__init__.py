"""The tools that work on the project: files, commands, Git, the to-do list and undo."""
