"""What builds cost the machine."""
