"""What a command needs from its process: output, questions, signals and the exit status."""
