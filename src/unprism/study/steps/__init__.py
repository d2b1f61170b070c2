"""The work of the rules. Each module's key covers what it imports, so each imports little."""
