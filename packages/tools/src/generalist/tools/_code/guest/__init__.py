"""What runs inside the process that runs scripts.

There, `__main__` loads this folder as a package of its own, to spare the time that importing
`generalist` takes. So these modules import each other relatively, and nothing else of ours.
"""
