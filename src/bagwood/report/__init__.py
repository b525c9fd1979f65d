"""Results to one HTML page that needs no network."""
