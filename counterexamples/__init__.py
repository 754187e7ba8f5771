"""Minimal traces. Each is a regression test."""
