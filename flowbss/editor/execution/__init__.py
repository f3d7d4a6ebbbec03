"""Runs graphs for the editor in a subprocess, so that a crash or a compilation never stops the server."""
