from gpubio.coabundance.correlation import correlate as correlate
from gpubio.coabundance.correlation import correlation_matrix as correlation_matrix
from gpubio.coabundance.groups import Groups as Groups
from gpubio.coabundance.groups import species as species
from gpubio.coabundance.reading import read_table as read_table
from gpubio.coabundance.tables import Table as Table
from gpubio.coabundance.writing import write_correlations as write_correlations
