"""The sheets that the heat-map captures show."""
