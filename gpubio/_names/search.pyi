from gpubio.io.profiles.library import read_profiles as read_profiles
from gpubio.io.sequences.sets import read_sequences as read_sequences
from gpubio.search.api import hmmscan as hmmscan
from gpubio.search.api import hmmsearch as hmmsearch
