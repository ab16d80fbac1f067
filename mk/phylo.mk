# The peers get an environment of their own: fastphylo needs Python 3.12.
PHYLO_PEER_PYTHON ?= python3.12
PHYLO_PEERS := build/phylo-peers

.PHONY: bench-phylo
bench: bench-phylo

bench-phylo: $(READY) $(PHYLO_PEERS)/.ready
	$(BIN)/python -m benchmarks.phylo $(DATA)/dist $(PHYLO_PEERS)/bin/python

$(PHYLO_PEERS)/.ready:
	$(PHYLO_PEER_PYTHON) -m venv $(PHYLO_PEERS)
	$(PHYLO_PEERS)/bin/pip install -q fastphylo==1.1.1 hammingdist==1.5.0 anjl==1.5.0
	touch $@
