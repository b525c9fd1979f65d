"""Isolation trees."""
