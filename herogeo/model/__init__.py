"""A trained model: training, saving and loading."""
