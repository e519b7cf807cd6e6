#!/bin/sh
# Usage: build.sh JAR
# Builds the Spark plug-in against $SPARK_HOME, or else the pyspark of the python3 on PATH.
# It exits with 3 if either that or javac is missing.
set -eu
source=$(dirname "$0")
spark=${SPARK_HOME:-$(python3 -c 'import importlib.util as u; print(u.find_spec("pyspark").submodule_search_locations[0])' 2>/dev/null || true)}
if [ ! -d "$spark/jars" ] || ! command -v javac >/dev/null; then
	echo "the Spark plug-in needs javac 17 or later, and Spark 4: set SPARK_HOME, or install pyspark" >&2
	exit 3
fi
classes=$(mktemp -d)
trap 'rm -rf "$classes"' EXIT
javac --release 17 -proc:none -cp "$spark/jars/*" -d "$classes" "$source"/src/rung/spark/*.java
mkdir -p "$(dirname "$1")"
jar --create --file "$1" -C "$classes" . -C "$source" META-INF
chmod 644 "$1"
