"""Lessons: prompt notes and subagent roles that the agent proposes and the user keeps."""
