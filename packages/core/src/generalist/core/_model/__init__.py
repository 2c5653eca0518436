"""What it takes to get one reply from a model."""
