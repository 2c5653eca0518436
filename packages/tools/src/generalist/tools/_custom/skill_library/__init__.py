"""Getting skills and packs into a profile, and out again, without losing anything."""
