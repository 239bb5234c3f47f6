#!/bin/bash
# Trains until the run is finished, through as many allocations as that takes:
#   sbatch examples/slurm/train.sbatch configs/sst2.yaml train_loader.path=train.tsv
# Options given to sbatch override those below. Any node may become rank 0's after a requeue, so save_folder must
# be on a shared disk. LOCKSTEP names the program, if it is not on PATH.
#SBATCH --job-name=lockstep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Each task becomes one worker. Some versions of srun do not inherit --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${LOCKSTEP:-lockstep}" train "$@" time_limit=auto
status=$?

if ((status == 75)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
