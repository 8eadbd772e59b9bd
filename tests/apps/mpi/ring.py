"""The ring of test_traffic.py."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
reverse = world.Split(0, -world.rank)
right = world.size - 1 - (world.rank + 1) % world.size
sent, received = array("d", [world.rank] * 5), array("d", [0] * 50)
for _ in range(3):
    MPI.Request.Waitall([reverse.Irecv(received), reverse.Isend(sent, right, 7)])
world.Allgather(MPI.IN_PLACE, received[: 2 * world.size])
