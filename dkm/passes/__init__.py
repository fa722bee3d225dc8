"""Passes over the rows: reading them as points, labelling them, and adding them up exactly."""
