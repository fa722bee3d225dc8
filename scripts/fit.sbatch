#!/bin/bash
# `dkm fit` as a SLURM job that saves before its time limit, and queues itself again until it is done.
#
#   sbatch --ntasks=8 --cpus-per-task=16 --time=4:00:00 scripts/fit.sbatch 'shards/*.h5' -k 1000 -o run.h5
#
#SBATCH --job-name=dkm-fit
#SBATCH --ntasks=2
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

most_restarts=50
PATH=$PATH:$PWD/.venv/bin  # where `make demo` installs dkm

# pmi2 suits the bundled MPICH. For Open MPI, submit with SLURM_MPI_TYPE=pmix.
srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit dkm fit "$@"
status=$?

if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    # Stay until SLURM's KILL. A run that starts sooner could meet this one's step or exit status.
    trap '' TERM
    scontrol requeue "$SLURM_JOB_ID" && sleep 120
fi
exit $status
