"""From the profile, the project and the flags to an agent that is ready to run."""
