"""k-means and its relatives for data spread over files, cores and machines."""

__version__ = "0.1.0"
