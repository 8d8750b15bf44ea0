"""A fitted model and its file. Nothing here knows how it was trained."""
