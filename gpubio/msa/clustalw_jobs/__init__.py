"""ClustalW's command line: its flags, its jobs beyond aligning one family, and its files."""
