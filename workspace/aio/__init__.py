"""The same calls as coroutines. Work runs in threads, and waiting is done in the event loop."""
