"""The running node: intake, scheduling, versions, delivery and housekeeping."""
