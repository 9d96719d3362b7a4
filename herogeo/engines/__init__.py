"""Interchangeable ways to compute every node's vector. `interface.py` says how all of them are called."""
