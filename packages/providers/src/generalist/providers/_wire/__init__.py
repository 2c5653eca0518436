"""What every format needs to write a request and read a reply. No network."""
