"""Find bundles, load their configs and weights, and guard their settings."""
