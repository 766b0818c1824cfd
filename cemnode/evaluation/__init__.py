"""Label sheets and measures of accuracy. Training imports them; they need no torch."""
