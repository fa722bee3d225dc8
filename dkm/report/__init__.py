"""A result as plots on one page."""
