"""Many settings over one set of examples, and what follows from their scores."""
