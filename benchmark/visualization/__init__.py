"""Image grids, figures and HTML pages."""
