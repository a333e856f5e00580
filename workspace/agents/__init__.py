"""What agents keep beside their files: actions, stored outputs, tasks and memories, all as records in `_agents/`."""
