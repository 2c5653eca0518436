"""Pure functions that make outside text safe to show, store and send."""
