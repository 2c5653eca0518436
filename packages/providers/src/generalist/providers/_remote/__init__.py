"""A vendor's provider: choosing it, asking its server about the model, and limiting its rate."""
