"""Making a tool's result shorter by its shape, with the original kept for recall."""
