"""Running users' code in a box, for the sandbox server's cells and the HPC server's jobs."""
