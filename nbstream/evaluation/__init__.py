"""Replay labelled mail through the classifier and score the result."""
