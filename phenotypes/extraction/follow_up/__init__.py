"""Works out what happened to each row after its index, and how long it was followed."""
