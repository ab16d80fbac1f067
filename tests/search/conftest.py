import pytest

from tests.search import samples


@pytest.fixture(scope="session")
def profile_file(tmp_path_factory):
    return samples.write_profiles(tmp_path_factory.mktemp("search") / "profiles.hmm", samples.REAL)


@pytest.fixture(scope="session")
def sequence_file(tmp_path_factory):
    return samples.write_fasta(tmp_path_factory.mktemp("search") / "proteins.faa", samples.targets())
