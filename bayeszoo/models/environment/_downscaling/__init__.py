"""What `downscaler` needs beside its graph."""
