"""Learning an encoder from text without class labels."""
