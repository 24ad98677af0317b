"""Checking, reducing and reporting on compilations."""
