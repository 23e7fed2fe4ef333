"""A blind comparison of two models: samples, packets, verdicts, scores."""
