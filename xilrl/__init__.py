"""Reinforcement-learning controllers, trained across X-in-the-loop stages."""
