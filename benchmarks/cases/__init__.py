"""One benchmark a file, found by its name.

Each has a one-line docstring and `measure(peers: Sequence[Agent]) -> Iterator[Figure]`.
"""
