"""Interchangeable ways to compute every node's vector."""
