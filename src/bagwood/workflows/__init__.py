"""The work of the command and the report, apart from their options and printing."""
