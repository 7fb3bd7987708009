"""Stays, anchors, fares and trips."""
