#!/bin/bash
# Checks an allocation before a long job. Ask for the nodes that the job will use, and name its files.
#
#   sbatch --ntasks=8 --cpus-per-task=16 scripts/doctor.sbatch 'shards/*.h5' -o run.h5
#
#SBATCH --job-name=dkm-doctor
#SBATCH --ntasks=2
#SBATCH --time=10:00
set -u

PATH=$PATH:$PWD/.venv/bin  # where `make demo` installs dkm

srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit dkm doctor "$@"
