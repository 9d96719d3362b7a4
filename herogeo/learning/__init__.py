"""What all methods share: their interface, the training loop and metrics."""
