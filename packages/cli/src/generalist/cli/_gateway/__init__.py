"""The subcommands that run the gateway's front ends."""
