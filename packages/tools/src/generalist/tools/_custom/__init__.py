"""What the user adds: skills, lessons, postures, procedures, hooks and plugins."""
