"""Gene co-abundance: correlated pairs, and the species that they form."""
