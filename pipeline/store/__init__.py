"""Shards on disk; docs/store.md has the format."""
