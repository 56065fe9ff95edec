"""Running one job on several MPI ranks, each with a share of every batch."""
