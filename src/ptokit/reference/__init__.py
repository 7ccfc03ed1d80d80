"""The instruction reference, built from the declarations: pages, diagrams, the type stub and the terminal entry."""
