"""Each module registers its workloads when it is imported."""
