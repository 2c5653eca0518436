"""The conversation on screen: one widget that lays out only what it shows.

Only `view` needs Textual, so the early prompt can use the rest.
"""
