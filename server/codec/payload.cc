// Redis's serialized values.
