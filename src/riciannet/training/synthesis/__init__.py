"""Simulated acquisitions to train on."""
