"""Data sets known by name: read from the folder `HEROGEO_DATA`, or downloaded and checked."""
