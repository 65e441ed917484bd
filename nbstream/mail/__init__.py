"""From bytes to readable text to feature ids. Nothing here does I/O or knows the model."""
