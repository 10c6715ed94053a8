"""Human-object interaction detection for MMDetection."""
