"""Ask DNS pods real questions, and read their metrics and logs."""
