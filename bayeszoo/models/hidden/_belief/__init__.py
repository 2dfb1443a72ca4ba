"""What `cascading_ibp` and `indian_chefs` share."""
