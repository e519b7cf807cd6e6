#!/bin/bash
# Adds up this task's part of every map task's counts.
set -euo pipefail
export LC_ALL=C

awk '{ total[$2] += $1 } END { for (word in total) printf "%.0f %s\n", total[word], word }' \
	"$RUNG_IN"/map/*/"part-$RUNG_INDEX" | sort -k1,1nr -k2 >"$RUNG_OUT/counts"
