#!/usr/bin/env python3
"""A mapper: from each line of a web server's log, the path and status as a key, and the size of the reply."""

import sys

for line in sys.stdin:
    fields = line.split()
    sys.stdout.write(f"{fields[6]} {fields[8]}\t{fields[9]}\n")
