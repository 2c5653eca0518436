"""What runs inside the process that runs scripts.

That may be the user's own Python, in which nothing of ours is installed, and it must start fast.
So `__main__` loads this folder as a package called `_guest`, and these modules import each other
relatively and nothing else of ours. `serve` is where to start reading.
"""
