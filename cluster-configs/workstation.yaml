# A workstation with NVIDIA cards. The one entry starts a worker for the CPU, `workstation`, and one for each card,
# `workstation-gpu0` and so on. CUDA_VISIBLE_DEVICES chooses among the cards.
#
# On a machine with several accounts, any of them can reach a loopback port, so this asks for certificates anyway:
# run `gpubio cluster init` first.
security: tls
workers:
  - name: workstation
    device: auto
