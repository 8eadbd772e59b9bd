// The ring of test_traffic.py.
#include <mpi.h>

#include <array>
#include <vector>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm reversed = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    const int right = ranks - 1 - (rank + 1) % ranks;
    std::vector<double> sent(5, rank);
    std::vector<double> received(50);
    std::array<MPI_Request, 2> requests{};
    for (int lap = 0; lap < 3; lap++) {
        MPI_Irecv(received.data(), 50, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed,
                  requests.data());
        MPI_Isend(sent.data(), 5, MPI_DOUBLE, right, 7, reversed, &requests[1]);
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    }
    MPI_Allgather(MPI_IN_PLACE, 999, MPI_DATATYPE_NULL, received.data(), 2, MPI_DOUBLE,
                  MPI_COMM_WORLD);
    return MPI_Finalize();
}
