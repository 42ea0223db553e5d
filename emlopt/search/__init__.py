"""What uses the structure of the trained models to reach a proof sooner."""
