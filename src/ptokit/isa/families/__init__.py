"""The instructions, a family to a file, and the parts that a few families share."""
