! One array that is given back, and one that is not.
subroutine fields()
    use perflow
    implicit none
    real(8), allocatable :: work(:)
    real(8), pointer :: lost(:)
    call perflow_region_begin("fields   ")
    allocate (work(1000), lost(500))
    call random_number(work)
    call random_number(lost)
    deallocate (work)
    call perflow_region_end("fields")
end subroutine

program allocates
    call fields()
end program
