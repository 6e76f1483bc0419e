"""Work that is stored: what decides it, how ranks share it, and the folder that it goes to."""
