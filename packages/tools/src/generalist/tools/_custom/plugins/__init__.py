"""Tools from elsewhere: WebAssembly modules, and Python packages by entry point."""
