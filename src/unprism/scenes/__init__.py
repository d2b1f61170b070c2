"""Scenes to simulate from: the generated ones, and the preparation of users' own."""
