# This machine alone. Nothing listens beyond loopback, so no certificates are needed.
#
#   gpubio cluster up cluster-configs/laptop.yaml
#   gpubio hmmsearch --scheduler cluster-configs/laptop.yaml profiles.hmm proteins.faa
#   gpubio cluster down cluster-configs/laptop.yaml
workers:
  - name: laptop
    device: cpu
