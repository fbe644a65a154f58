"""The guards, their input sources, and the scanning and matching code that they share."""
