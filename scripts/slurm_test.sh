#!/usr/bin/env bash
# Runs a study on a private one-node SLURM on loopback, cancels its solve, and checks that the
# retry resumes. Needs root, Debian's slurm-wlm and munge, and unprism with the `slurm` extra.
set -euo pipefail
root=$(mktemp -d)
chmod 755 "$root"
daemons=()
trap 'set +e; scancel --me 2>/dev/null; kill "${daemons[@]}" 2>/dev/null; wait; rm -rf "$root"' EXIT
export SLURM_CONF=$root/slurm.conf
node=$(hostname -s)

cat >"$SLURM_CONF" <<CONF
ClusterName=unprism
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$root/munge.socket
StateSaveLocation=$root/state
SlurmdSpoolDir=$root/spool
SlurmctldPidFile=$root/slurmctld.pid
SlurmdPidFile=$root/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MinJobAge=600
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
mkdir "$root/state" "$root/spool" "$root/bin"
# Snakemake drops SLURM_CONF from a job's environment, and this cluster's config is not in /etc.
printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$root/bin/srun"
chmod +x "$root/bin/srun"
export PATH=$root/bin:$PATH
mungekey --create --keyfile "$root/munge.key"
munged --foreground --force --key-file "$root/munge.key" --socket "$root/munge.socket" \
  --pid-file "$root/munge.pid" --seed-file "$root/munge.seed" 2>"$root/munge.log" &
daemons+=($!)
sleep 1
slurmctld -D 2>"$root/slurmctld.log" &
daemons+=($!)
slurmd -D 2>"$root/slurmd.log" &
daemons+=($!)
timeout 30 bash -c 'until sinfo -h -o %T | grep -q idle; do sleep 1; done' ||
  { tail "$root"/*.log; exit 1; }

unprism init "$root/study"
cd "$root/study"
echo 'datasets: {d: {scenes: "builtin:spheres", size: 512}}' >config/config.yaml
# This node has no GPU and no accounting database.
sed -i 's/gpu: 1/gpu: 0/; s/solve: 4/solve: 1/' profiles/slurm/config.yaml
timeout --kill-after 5 500 snakemake --workflow-profile profiles/slurm --slurm-no-account \
  --slurm-status-command squeue --slurm-init-seconds-before-status-checks 5 \
  --slurm-keep-successful-logs >snakemake.log 2>&1 &
study=$!
daemons+=($!)
timeout 120 bash -c 'until ls .unprism/checkpoints/*/*/round-* >/dev/null 2>&1; do sleep 0.2; done' ||
  { tail -n 20 snakemake.log .snakemake/slurm_logs/*/*/*; exit 1; }
squeue -o '%i %T cpus=%C memory=%m limit=%l'
scancel --me
wait "$study" || { tail -n 40 snakemake.log; exit 1; }
grep -r "resuming after round" .unprism/logs/solve
cat results/table.md
