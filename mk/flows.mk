.PHONY: test-kills

# Kills each shipped flow before every STRIDEth change to the disk, and resumes it.
STRIDE ?= 1
test-kills: $(READY)
	KILL_STRIDE=$(STRIDE) $(BIN)/pytest -q -n 2 tests/flows/check_kills.py
