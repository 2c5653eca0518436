"""Tools that each stand for one installed program: Git, Z3 and speech."""
