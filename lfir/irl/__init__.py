"""Objectives, soft values, rewards and planning."""
