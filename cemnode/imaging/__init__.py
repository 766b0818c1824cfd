"""From stored pixels to network input, and from network coordinates back."""
