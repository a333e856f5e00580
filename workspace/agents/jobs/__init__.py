"""Job queues, as programs, commands, tools and pages use them."""
