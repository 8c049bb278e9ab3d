"""From images and captions to HDF5 shards."""
