"""Rerunning the papers' tables. See docs/reproduction.md."""
