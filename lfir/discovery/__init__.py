"""A whole fit without Lightning: the rounds of every search, and the final choice."""
