"""Coordinates, regions and towers."""
