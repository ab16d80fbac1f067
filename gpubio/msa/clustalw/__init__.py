"""ClustalW 2.1's method of aligning."""
