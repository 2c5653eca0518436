"""One file for each chat platform. Each imports its SDK, so none is imported until it is used."""
