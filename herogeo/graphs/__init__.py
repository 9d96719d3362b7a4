"""Trees as PyTorch Geometric graphs."""
