"""Commands that check a claim about a part, or a machine."""
