"""The command line. Each noun has a file, with its declarations and bodies together."""
