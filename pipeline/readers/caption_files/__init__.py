"""The formats of caption files. Each gives plain rows."""
