# Cluster checks that need root or large programs; .ci/packages/cluster.txt lists the programs.
ARM_ROOT ?= build/arm
SYSTEM := tests/cluster/system

.PHONY: test-hosts test-faults test-dashboard test-arm bench-cluster

# Network namespaces, sshd and SLURM. It needs root.
test-hosts: $(READY)
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest -q $(SYSTEM)/check_hosts.py

# Kills workers, the scheduler and the client at random moments. It needs user namespaces, or root.
KILLS ?= 1000
SEED ?= 0
test-faults: $(READY)
	$(BIN)/python -m tests.safety.faults $(KILLS) $(SEED)

test-dashboard: $(READY)
	$(BIN)/pytest -q $(SYSTEM)/check_dashboard.py

test-arm: $(READY) $(ARM_ROOT)/python
	ARM_ROOT=$(ARM_ROOT) $(BIN)/pytest -q $(SYSTEM)/check_arm.py

$(ARM_ROOT)/python: tests/cluster/arm_root.sh constraints.txt | $(READY)
	tests/cluster/arm_root.sh $(ARM_ROOT) $(BIN)/python

bench: bench-cluster

bench-cluster: $(READY)
	$(BIN)/python -m benchmarks.cluster $(DATA)
