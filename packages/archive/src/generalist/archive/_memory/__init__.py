"""Episodic memory: what was said in past turns, kept only where the user has asked for it."""
