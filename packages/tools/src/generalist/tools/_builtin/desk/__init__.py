"""The model's desk: a to-do list, notes, and a way to ask the user."""

from generalist.tools._builtin.desk.desk import Desk

__all__ = ["Desk"]
