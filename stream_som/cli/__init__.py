"""The command line. It reads the settings and composes everything else."""
