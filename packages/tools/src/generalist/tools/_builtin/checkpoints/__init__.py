"""Snapshots of the project in a private Git store, and putting files back from them."""
