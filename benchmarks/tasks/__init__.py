"""Small terminal tasks for a real model. The tasks and their checks are model-written."""
