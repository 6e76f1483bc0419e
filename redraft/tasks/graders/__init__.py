"""Find the answer that a reply states, and compare it with the right one."""
