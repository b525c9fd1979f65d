"""Steps that only the command and the report take."""
