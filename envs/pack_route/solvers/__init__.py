"""Solvers. They work on indices: a tour is the nodes that a van visits, and a packing each parcel's van."""
