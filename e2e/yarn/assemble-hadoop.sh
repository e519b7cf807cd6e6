#!/bin/bash
# Lays out PREFIX/hadoop-2.7.4 and PREFIX/hive-2.3.7 as their own releases are laid out, from the jars that install.sh
# has fetched. It also builds the tests' MapReduce programs.
set -euo pipefail
prefix=$1
here=$(cd "$(dirname "$0")" && pwd)
hadoop=$prefix/hadoop-2.7.4 hive=$prefix/hive-2.3.7 java=$prefix/java-8/bin debian=/usr/share/java
common=$hadoop/share/hadoop/common/lib
mkdir -p "$common" "$hadoop/bin" "$hive"/{bin,lib} "$hadoop"/web/webapps/{hdfs,datanode,static}

for jar in "$prefix"/spark-3.0.1/jars/*.jar; do
	case ${jar##*/} in
	spark-* | scala-* | *_2.12-* | jersey-* | jakarta.* | hk2-* | kubernetes-* | mesos-* | arrow-* | jcl-over-* | jul-to-*) ;;
	hive-* | datanucleus-* | derby-* | orc-* | parquet-*) ln -sf "$jar" "$hive/lib" ;;
	*) ln -sf "$jar" "$common" ;;
	esac
done
ln -sf "$prefix"/spark-2.4.6/jars/netty-3.*.jar "$debian"/{jersey1-{core,server,servlet,json,guice,client},jsr311-api,jettison,commons-daemon}.jar "$common"
ln -sf "$debian"/{ant,log4j-api,log4j-core}.jar "$hive/lib"
install "$here/testdata/hadoop/hadoop" "$hadoop/bin"
ln -sf hadoop "$hadoop/bin/mapred" # `mapred job` runs the class that `hadoop job` does.
install "$here/testdata/hadoop/hive" "$hive/bin"

# build JAR SOURCE... replaces the jar in one step, since tests may be running.
build() {
	local jar=$1 classes
	shift
	classes=$(mktemp -d)
	"$java/javac" -nowarn -cp "$common/*" -d "$classes" "$@"
	"$java/jar" cf "$jar.new" -C "$classes" .
	mv "$jar.new" "$jar"
	rm -r "$classes"
}
build "$hive/lib/llap-proxy.jar" "$here/testdata/hadoop/LlapProxy.java"
build "$hadoop/programs.jar" "$here"/testdata/mapreduce/*.java
