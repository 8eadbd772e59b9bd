! Module procedures, a contained one and recursion, a known number of times.
module grid
   implicit none
contains
   subroutine relax(values)
      real(8), intent(inout) :: values(:)
      integer :: i
      do i = 2, size(values) - 1
         values(i) = average(values(i - 1), values(i + 1))
      end do
   end subroutine

   real(8) function average(left, right)
      real(8), intent(in) :: left, right
      average = (left + right)/2
   end function

   recursive integer function moves(discs) result(count)
      integer, intent(in) :: discs
      count = 1
      if (discs > 1) then
         count = moves(discs - 1)
         count = ieor(count, 1) + 2*moves(discs - 1)
      end if
   end function
end module

program heat
   use grid
   implicit none
   real(8) :: values(52)
   integer :: step
   values = 0
   values(1) = 100
   do step = 1, 20
      call relax(values)
      if (mod(step, 5) == 0) call show(cmplx(values(2), values(3), 8))
   end do
   print *, moves(8 + command_argument_count())
contains
   subroutine show(pair)
      complex(8), value :: pair
      print *, step, pair
   end subroutine
end program
