"""Training the learnt prior, on generated scenes and cameras or on a lab's own."""
