"""Checks that real programs give the same results under Millpond, in no more memory."""

import sys

import worker

ROUNDS = 6


def main() -> int:
    workers, failures = worker.start_all(), 0
    del workers["default"]
    for program in worker.PROGRAMS:
        identical = len(set(worker.on_all(workers, worker.digest, program).values())) == 1
        peaks = worker.on_all(workers, worker.run_rounds, program, ROUNDS)
        ours, theirs = peaks["millpond"][1], peaks["expandable"][1]
        holds = identical and ours <= worker.most_reserved(theirs)
        failures += not holds
        print(
            f"{'ok  ' if holds else 'FAIL'} {program:7}"
            f" {'bit-identical' if identical else 'DIFFERENT RESULTS'};"
            f" {ours // worker.MIB} MiB reserved, {theirs // worker.MIB} with expandable segments",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
