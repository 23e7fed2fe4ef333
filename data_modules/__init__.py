"""LightningDataModules that stream packed shards."""
