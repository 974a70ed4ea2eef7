"""Renders a project from templates."""
