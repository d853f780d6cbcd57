#!/usr/bin/env bash
# Times `millpond plan`, as a whole process, on each problem, and prints a Markdown table.
# Usage: bench/plans.sh MILLPOND [--OPTION=VALUE...] PROBLEM...
set -euo pipefail
millpond=$1
shift
options=()
while [[ ${1:-} == --* ]]; do
  options+=("$1")
  shift
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
figure() { grep -oP "\"$1\": ?\K\w+" "$scratch/result" | head -n 1; }

echo '| Problem | Arena | Lower bound | Proved smallest | Seconds |'
echo '|---|---|---|---|---|'
TIMEFORMAT=%3R
for problem in "$@"; do
  { time "$millpond" plan "$problem" -o "$scratch/plan.csv" --json "${options[@]}" \
    >"$scratch/result" 2>&3; } 3>&2 2>"$scratch/seconds"
  "$millpond" check "$scratch/plan.csv" >/dev/null
  echo "| $(basename "$problem" .csv) | $(figure arena_bytes) | $(figure lower_bound_bytes) |" \
    "$(figure optimal) | $(<"$scratch/seconds") |"
done
