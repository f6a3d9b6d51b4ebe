"""A seeded fictional encyclopedia with multi-hop questions."""
