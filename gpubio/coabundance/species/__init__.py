"""Groups of co-abundant genes, of which the large ones are species."""
