"""Layers: the tree encoder, aggregations, word vectors and contextual leaves."""
