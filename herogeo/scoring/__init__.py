"""Scoring models and comparing methods."""
