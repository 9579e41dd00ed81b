"""What every part of the engine shares."""
