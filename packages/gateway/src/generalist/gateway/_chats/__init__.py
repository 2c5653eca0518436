"""What is the same for every channel: who gets in, each chat's session, and the post."""
