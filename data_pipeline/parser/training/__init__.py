"""Training and scoring the built-in parser. Parsing never imports this package."""
