"""Goes once no test imports it: see the package `species`."""
