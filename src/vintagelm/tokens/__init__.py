"""Documents to a tokenizer and packed shards."""
