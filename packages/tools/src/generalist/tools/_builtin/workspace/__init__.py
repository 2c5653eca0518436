"""Telling the model about the project: what is in it, and what each call changed."""
