"""Loading models and measuring them on each target."""
