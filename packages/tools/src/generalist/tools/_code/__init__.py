"""Code mode: the `python` tool, in whose scripts every other tool is a function.

`mode` is the tool. Its `supervisor` keeps a child `process` alive, which runs the code in `guest`.
A script's calls to tools come back over the `bridge`, and pass the gate like any other call.
"""
