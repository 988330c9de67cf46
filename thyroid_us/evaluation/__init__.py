"""Scores against true outlines."""
