"""The pages of an evaluation's figures and drift. They are for admins, as readers stay blind."""
