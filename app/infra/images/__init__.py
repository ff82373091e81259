"""Downloading the images that a catalogue names, for workers and the dashboard alike."""
