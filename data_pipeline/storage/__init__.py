"""Files on disk: safe writes, digests, tables and stored trees."""
