"""The terminal itself: its modes, its signals and the bytes that it sends."""
