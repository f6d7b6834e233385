"""Who may use which tool, and how often."""
