"""From raw historical archives to a trained, inspectable language model."""
