"""Shape files, read and written by their extension."""

from register.io.formats import read, write

__all__ = ["read", "write"]
