"""Managing skills, drafts and packs from the shell. No model is needed."""
