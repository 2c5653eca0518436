"""What a child process prints: shown live, cut to size, and saved whole."""
