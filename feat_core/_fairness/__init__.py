"""What keeps decisions fair: thresholds for each group, and FEI's corrections."""
