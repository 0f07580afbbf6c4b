"""Images, and other tools' transforms."""
