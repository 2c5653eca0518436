"""Finding out which of a project's files have changed, without reading them all again."""
