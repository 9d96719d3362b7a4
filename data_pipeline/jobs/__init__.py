"""Work on many documents, in shards that survive a kill."""
