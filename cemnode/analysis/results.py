BPE_LEVELS = ("minimal", "mild", "moderate", "marked")
