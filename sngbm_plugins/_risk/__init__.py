"""Shocks that rows share: how large they are, what they do to a total, and which are news."""
