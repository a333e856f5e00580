"""The pages. Each module shows one subject and takes its forms."""
