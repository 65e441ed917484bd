"""Counts, lessons and probabilities. Nothing here does I/O or knows what mail is."""
