"""Data lists, the importers that write them, and phantoms."""
