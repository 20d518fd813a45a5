"""Schedule the runs of a sweep on local workers or on a Slurm cluster."""
