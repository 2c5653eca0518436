"""Starting child processes, reading their output, and making sure that they end."""
