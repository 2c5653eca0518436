"""The fence that the operating system holds round scripts and commands."""
