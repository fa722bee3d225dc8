"""A LAN and a SLURM cluster on one machine, in namespaces that touch no real network. They need root."""
