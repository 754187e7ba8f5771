"""Work that one agent hands to another."""
