"""Speed, as ratios to honest baselines that are measured in the same run. `make bench` runs them all."""
