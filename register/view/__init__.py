"""Pictures and pages, drawn from a scene."""
