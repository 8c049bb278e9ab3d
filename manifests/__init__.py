"""Schemas, and the YAML that ships with lstmr."""
