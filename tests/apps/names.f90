module heat
  implicit none
contains
  subroutine diffuse(total)
    real(8), intent(inout) :: total
    integer :: i
    do i = 1, 1000000
      total = total / 1.000001d0 + 1
    end do
  end subroutine
end module

program simulate
  use heat
  implicit none
  real(8) :: total = 0
  real :: seconds = 0
  do while (seconds < 0.3)
    call diffuse(total)
    call cpu_time(seconds)
  end do
  if (total > 0) print '(a)', 'done'
end program
