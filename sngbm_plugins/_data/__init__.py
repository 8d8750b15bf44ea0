"""Users' features and targets, read into checked arrays."""
