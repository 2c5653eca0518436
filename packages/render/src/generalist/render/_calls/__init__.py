"""Tool calls: their input, their progress and their output."""
