"""Reading, writing, locking and transactions, written once against `StoreAccess`."""
