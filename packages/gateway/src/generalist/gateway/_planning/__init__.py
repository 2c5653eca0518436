"""Schedules and the kanban board, which both turn into ordinary jobs."""
