"""The tables that searches compute from, made of profiles' probabilities or taken from pressed files."""
