"""Commands that keep running between calls, such as a server or a watcher."""
