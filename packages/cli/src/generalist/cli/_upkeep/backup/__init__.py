"""An archive of the profile, and the way back from one."""
