! solver relax|dgemm|matmul: 0.8 s of a stencil, or of products of matrices.
module steps
  implicit none
  integer, parameter :: n = 300
contains
  subroutine relax(a, b)
    real(8), intent(in) :: a(n, n)
    real(8), intent(inout) :: b(n, n)
    integer :: i, j
    do j = 2, n - 1
      do i = 2, n - 1
        b(i, j) = (a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1)) / 4
      end do
    end do
  end subroutine
end module

program solver
  use steps
  implicit none
  real(8), save :: a(n, n) = 1, b(n, n) = 0
  real(8) :: now
  character(16) :: ticket
  integer :: turn
  call get_command_argument(1, ticket)
  now = 0
  do while (now < 0.8)
    do turn = 1, 4
      if (ticket == "relax") call relax(a, b)
      if (ticket == "dgemm") call dgemm("N", "N", n, n, n, 1d0, a, n, a, n, 0d0, b, n)
      if (ticket == "matmul") b = matmul(a, a)
    end do
    call cpu_time(now)
  end do
  print *, b(2, 2)
end program
