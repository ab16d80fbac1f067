"""ClustalW's method, and its command line."""
