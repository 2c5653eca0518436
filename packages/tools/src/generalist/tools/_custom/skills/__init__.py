"""Skills: folders of instructions in the open SKILL.md format."""
