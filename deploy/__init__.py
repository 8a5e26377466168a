"""Running SALV beside a real Label Studio on one machine."""
