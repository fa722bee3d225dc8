"""Finding centres: Lloyd's iteration, and the starts that it runs from."""
