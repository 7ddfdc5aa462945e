"""What clients need of the tools merely to run a model."""
