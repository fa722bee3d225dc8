"""The experiments of scripts/reproduce.py. They reach dkm only through its command line."""
