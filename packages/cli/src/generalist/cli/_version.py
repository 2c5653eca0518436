"""Reading this from the package's metadata would double the time that `--version` takes."""

VERSION = "0.1.0"
