"""Economics and insurance."""
