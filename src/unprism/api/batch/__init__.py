"""Many captures of one camera in one process."""
