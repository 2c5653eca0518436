"""Durable jobs, on DBOS, and the two things that turn into jobs: schedules and the board.

`database`, `workflows` and `timetable` import SQLAlchemy, DBOS and croniter, which are slow to
load and may not be installed. The other modules import those three only when they need them.
"""
