"""The outputs of a search: HMMER's text formats, and data frames."""
