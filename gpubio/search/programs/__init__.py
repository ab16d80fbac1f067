"""HMMER's other programs for proteins. pyhmmer builds profiles and aligns to them; searching is gpubio's."""
