# A server, a GPU node and two boards. Change the host names, then run `gpubio cluster init` and `up` on the server.
#
# Each host needs gpubio, with the server's versions of Python and Dask, and must accept `ssh HOST` without a password.
# None needs a shared file system or a copy of the certificates.
scheduler:
  host: auto  # this machine's name; give an address instead if the others know it by another
workers:
  - name: server
  - name: node1
    ssh: node1
    python: ~/gpubio/.venv/bin/python
  - name: orin  # a Jetson Orin: its GPU joins as orin-gpu0
    ssh: nvidia@orin
    python: ~/gpubio/.venv/bin/python
    memory: 6GB
  - name: pi  # a Raspberry Pi with 2 GB
    ssh: pi@raspberrypi
    python: ~/gpubio/.venv/bin/python
    device: cpu
    memory: 1500MB
