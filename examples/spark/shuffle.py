"""Sums squares by remainder, in two steps that read one shuffle.

Given a path, it waits between the steps until that exists, so that you can kill something meanwhile.
"""

import os
import sys
import time

from pyspark import SparkContext

with SparkContext(appName="shuffle") as spark:
    sums = spark.range(200_000, numSlices=8).map(lambda n: (n % 1000, n * n)).reduceByKey(lambda a, b: a + b, 4)
    print("keys", sums.count(), flush=True)
    while len(sys.argv) > 1 and not os.path.exists(sys.argv[1]):
        time.sleep(0.1)
    print("checksum", sums.map(lambda pair: pair[0] * pair[1]).sum())
