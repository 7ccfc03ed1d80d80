"""The parts of the reference that only the site has: its overview pages and diagrams, and the type stub."""
