"""The controller that every front end drives."""
