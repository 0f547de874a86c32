"""What the commands say, as sections that a terminal or an HTML page shows. Nothing is public."""
