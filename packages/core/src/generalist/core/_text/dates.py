"""Telling a model the date."""

import time


def today() -> str:
    return time.strftime("Today is %A, %Y-%m-%d.")
