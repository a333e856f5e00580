"""The state that the log has reached, in SQLite. Every query of it is here."""
