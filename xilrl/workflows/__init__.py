"""What users do, one function each. The command line calls nothing else."""
