"""Tools that each stand for one program, and the calculator."""
