"""A flood's passage through a reservoir."""
