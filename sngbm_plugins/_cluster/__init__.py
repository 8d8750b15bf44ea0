"""What each worker of a cluster runs, whichever launcher started it."""
