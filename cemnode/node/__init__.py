"""The pipeline, and the service that runs it on what is received."""
