"""What the auction model needs besides its graph."""
