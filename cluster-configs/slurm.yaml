# Workers as SLURM jobs. It needs the `slurm` extra. Run `gpubio cluster init` and `up` on a login node, with this file
# on a file system that the nodes share: they read their certificate, and write their logs, beside it.
scheduler:
  host: auto  # this machine's name; give an address instead if the nodes know it by another
  wait-for-workers: 12h  # how long an analysis may wait for the first job to leave the queue
slurm:
  - name: cpu
    jobs: 4
    cores: 16
    memory: 32GB
    walltime: 04:00:00
  # - name: gpu
  #   jobs: 1
  #   cores: 8
  #   memory: 64GB
  #   gpus: 1
  #   partition: gpu
  #   account: my-lab
  #   prologue: [module load cuda]
