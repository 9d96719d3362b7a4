"""The methods that HERO is compared with. Saved models hold these module paths, so they must not change."""
