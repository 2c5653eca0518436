"""One benchmark a file, found by its name.

Each has a one-line docstring and `measure(peers: Sequence[Agent]) -> Iterator[Figure]`, or
`measure_chosen(options)` if it runs only when it is named.
"""
