"""The benchmark's opponents, each of which runs in a process of its own."""
