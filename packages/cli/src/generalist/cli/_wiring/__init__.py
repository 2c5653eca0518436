"""Building a session, or a part of one, from the settings and the other packages."""
