"""The decoder and its loss, in plain torch."""
