"""Answers applications that ask for a visitor's segment, from the engine or from a replica."""
