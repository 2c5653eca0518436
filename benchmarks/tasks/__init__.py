"""Tasks for a real model. The tasks, their checks and their solutions are model-written."""
