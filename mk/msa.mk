# The Python peers go in a folder of their own. The others are Debian's clustalw and mafft.
MSA_PEERS := build/msa-peers

.PHONY: bench-msa
bench: bench-msa

bench-msa: $(READY) $(MSA_PEERS)/.ready
	PYTHONPATH=$(MSA_PEERS) $(BIN)/python -m benchmarks.msa $(DATA) $(CASES)

$(MSA_PEERS)/.ready: | $(READY)
	$(BIN)/pip install -q --no-deps --upgrade --target $(MSA_PEERS) pyfamsa==0.7.0 kalign-python==4.0.0
	touch $@
