"""Where bytes are stored (a directory or a bucket), and the calls to the operating system that this needs."""
