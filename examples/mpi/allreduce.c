/* Sums a vector over all ranks, ROUNDS times (the first argument), a tenth of a second apart. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LENGTH = 100000 };
static long mine[LENGTH], all[LENGTH];

int main(int argc, char **argv) {
	int rank, size, rounds = argc > 1 ? atoi(argv[1]) : 1;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int round = 0; round < rounds; round++) {
		long total = 0;
		if (round > 0)
			usleep(100000);
		for (long i = 0; i < LENGTH; i++)
			mine[i] = (rank + 1) * i + round;
		MPI_Allreduce(mine, all, LENGTH, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
		for (long i = 0; i < LENGTH; i++)
			total += all[i];
		if (rank == 0) {
			printf("round %d on %d ranks: %ld\n", round, size, total);
			fflush(stdout);
		}
	}
	return MPI_Finalize();
}
