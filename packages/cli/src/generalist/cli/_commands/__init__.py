"""The command line, on click.

Each noun, such as `memory`, is a file of that name which defines `cli`: a `Subcommand`, or a
`Group` of them. It has a row in the table in `root`, and is imported only when it is used.
`declaring` has what the nouns are written with, and `routing` tells a command from a prompt.
"""
