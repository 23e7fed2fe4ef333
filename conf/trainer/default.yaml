accelerator: auto  # or cpu, cuda, mps
# Under torchrun or SLURM, these two follow the launcher.
devices: ${oc.env:LOCAL_WORLD_SIZE,${oc.env:SLURM_NTASKS_PER_NODE,auto}}  # auto: every GPU
num_nodes: ${oc.env:GROUP_WORLD_SIZE,${oc.env:SLURM_NNODES,1}}
strategy: ddp  # or fsdp2
timeout_minutes: 15  # a rank that is silent for this long ends the job
