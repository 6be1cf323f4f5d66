"""Invented hospitals. A hidden course of illness drives every record, so each task can be learned, but only in part."""
