"""What the bundles' trainers need beyond MONAI's own parts."""
