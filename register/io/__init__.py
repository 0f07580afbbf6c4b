"""Shape files, read and written by their extension."""

from register.io.formats import load, read, write

__all__ = ["load", "read", "write"]
