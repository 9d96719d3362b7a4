"""scikit-learn, networkx and DGL."""
