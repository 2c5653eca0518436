"""Checking and keeping a profile: doctor, status, profiles, backups and completion."""
