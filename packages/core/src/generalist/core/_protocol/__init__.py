"""All that passes between a session and its clients. It is plain data, and it survives JSON."""
