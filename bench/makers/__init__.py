"""What make_models.py makes, by family."""
