# Task 0 runs mpirun, which starts Open MPI's daemon in each of the others through `rung rsh`.
[ "$RUNG_INDEX" = 0 ] || exec sleep 2147483647
ranks=$1 slots=$2
shift 2
if ! command -v mpirun >/dev/null; then
	echo "rung: mpirun is not on the PATH of $RUNG_NODE; install Open MPI on the nodes, or give --env PATH or --image" >&2
	exit 127
fi
sed "s/ .*/ slots=$slots/; 1s/^[^ ]*/localhost/" "$RUNG_HOSTS_FILE" >"$TMPDIR/mpi-hosts" || exit

default() { printenv "OMPI_MCA_$1" >/dev/null || export "OMPI_MCA_$1=$2"; }
default plm_rsh_agent "rung rsh"
# The daemons then detach, so they outlive a restart of the RM or an agent.
default plm_rsh_no_tree_spawn 1
# The members' names are not in DNS.
default if_base_do_not_resolve 1
# Tasks on one host would all choose its first cores.
default hwloc_base_binding_policy none
# A task may not read another process's memory.
default btl_vader_single_copy_mechanism none
if [ "$(cut -d' ' -f2 "$RUNG_HOSTS_FILE" | sort -u | wc -l)" = 1 ]; then
	default btl_tcp_if_include lo
	default oob_tcp_if_include lo
fi
exec mpirun --hostfile "$TMPDIR/mpi-hosts" -n "$ranks" "$@"
