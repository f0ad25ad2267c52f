"""Reads several sensors as one, and defines the base classes of their drivers."""
