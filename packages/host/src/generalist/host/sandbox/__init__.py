"""The sandbox of the policies `scoped` and `lockdown`.

`Sandbox` is the way in. Before each start, `planner` looks at the project and gives a `Layout`:
what may be read and changed. `bubblewrap` enforces that on Linux, and `seatbelt` on macOS.
"""
