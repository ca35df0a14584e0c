"""Relational logs: objects, facts about them, and actions on them."""
