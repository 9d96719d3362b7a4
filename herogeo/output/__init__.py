"""Predictions and embeddings, written as tables and files."""
