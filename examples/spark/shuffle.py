"""Sums squares by remainder, in two steps that read one shuffle.

With an argument, it waits for a line on standard input between the steps, so that you can kill something meanwhile.
"""

import sys

from pyspark import SparkContext

with SparkContext(appName="shuffle") as spark:
    sums = spark.range(200_000, numSlices=8).map(lambda n: (n % 1000, n * n)).reduceByKey(lambda a, b: a + b, 4)
    print("keys", sums.count(), flush=True)
    if len(sys.argv) > 1:
        sys.stdin.readline()
    print("checksum", sums.map(lambda pair: pair[0] * pair[1]).sum())
