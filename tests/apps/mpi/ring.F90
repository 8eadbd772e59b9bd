! The ring of test_traffic.py, through the binding that -DMPIF, -DUSE_MPI or neither chooses.
program ring
#if defined(MPIF)
    implicit none
    include 'mpif.h'
#define HANDLE(kind) integer
#elif defined(USE_MPI)
    use mpi
    implicit none
#define HANDLE(kind) integer
#else
    use mpi_f08
    implicit none
#define HANDLE(kind) type(kind)
#endif
    HANDLE(MPI_Request) :: requests(2)
    HANDLE(MPI_Comm) :: reversed
    integer :: rank, ranks, right, lap, error
    double precision :: sent(5), received(50), gathered(8)

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
    right = ranks - 1 - mod(rank + 1, ranks)
    sent = rank
    do lap = 1, 3
        call MPI_Irecv(received, 50, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &
                       requests(1), error)
        call MPI_Isend(sent, 5, MPI_DOUBLE_PRECISION, right, 7, reversed, requests(2), error)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    end do
    if (nint(received(5)) /= mod(rank + ranks - 1, ranks)) error stop 'wrong data'
    gathered = rank
    call MPI_Allgather(MPI_IN_PLACE, 999, MPI_DATATYPE_NULL, gathered, 2, MPI_DOUBLE_PRECISION, &
                       MPI_COMM_WORLD, error)
    call MPI_Finalize(error)
end program
