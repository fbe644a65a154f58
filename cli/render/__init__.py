"""Render results as text, JSON, SARIF or GitHub annotations."""
