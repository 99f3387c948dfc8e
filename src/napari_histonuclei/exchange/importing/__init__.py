"""Read points and regions that other programs saved."""
