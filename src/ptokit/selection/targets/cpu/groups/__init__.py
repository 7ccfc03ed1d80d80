"""Selection within the groups that labels make of a row."""
