"""The routes for programs, beneath /api/v1. Nothing that arrives here is trusted."""
