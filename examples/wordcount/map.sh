#!/bin/bash
# Counts the words in this task's share of the corpus. A word always goes to
# the same part, so one reduce task sees all its counts.
set -euo pipefail
export LC_ALL=C
parts=2 # The reduce stage's count.

# Every RUNG_COUNTth file, leaving out hidden ones.
my_text() {
	local file n=0
	find corpus/ -name '.*' -prune -o -type f -print0 | sort -z | while IFS= read -rd '' file; do
		((n++ % RUNG_COUNT == RUNG_INDEX)) || continue
		if ! iconv -f UTF-8 -t UTF-8 "$file" 2>/dev/null; then
			printf '%q is not UTF-8 text; convert it with iconv, or remove it\n' "$file" >&2
			exit 1
		fi
		echo # Or its last word could join the next file's first.
	done
}

# A word is a run of letters in any alphabet, in lower case.
words() {
	{ LC_ALL=C.UTF-8 grep -aoP '\p{L}[\p{L}\p{M}]*' || (($? == 1)); } | LC_ALL=C.UTF-8 sed 's/.*/\L&/'
}

my_text | words | sort -S 32M | uniq -c | awk -v parts=$parts '
	function part(n) { return ENVIRON["RUNG_OUT"] "/part-" n }
	function hash(word,    h, i) {
		for (i = 1; i <= length(word); i++) h = (h * 31 + code[substr(word, i, 1)]) % 1000003
		return h
	}
	BEGIN {
		for (i = 1; i < 256; i++) code[sprintf("%c", i)] = i
		# Even an empty part must exist, for the inputs of its reduce task to match.
		for (i = 0; i < parts; i++) printf "" >part(i)
	}
	{ print $1, $2 >part(hash($2) % parts) }'
