"""A real day's crisis: from a company's tables to checked moves and messages."""
