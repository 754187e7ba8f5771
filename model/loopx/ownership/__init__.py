"""Claims, leases and receipts."""
