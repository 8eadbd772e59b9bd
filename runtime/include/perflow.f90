! Markers for PerFlow in Fortran. Compile this file with your own; perflow.h says what each does.
! There is nothing to link, and without PerFlow they do nothing. You may copy this file.
module perflow
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: perflow_region_begin, perflow_region_end, perflow_snapshot

    integer(c_int), parameter :: markers_1 = -1346784257
    integer(c_intptr_t), save :: entry = 0

    interface
        function c_signal(number, handler) bind(c, name="signal")
            import :: c_int, c_intptr_t
            integer(c_int), value :: number
            integer(c_intptr_t), value :: handler
            integer(c_intptr_t) :: c_signal
        end function
    end interface

    abstract interface
        subroutine marker(what, name, length) bind(c)
            import :: c_char, c_int, c_size_t
            integer(c_int), value :: what
            character(kind=c_char), intent(in) :: name(*)
            integer(c_size_t), value :: length
        end subroutine
    end interface

contains

    recursive subroutine mark(what, name)
        integer(c_int), intent(in) :: what
        character(*), intent(in) :: name
        procedure(marker), pointer :: found
        if (entry == 0) entry = c_signal(markers_1, 0_c_intptr_t)
        if (entry == -1) return
        call c_f_procpointer(transfer(entry, c_null_funptr), found)
        call found(what, name, len_trim(name, c_size_t))
    end subroutine

    recursive subroutine perflow_region_begin(name)
        character(*), intent(in) :: name
        call mark(1_c_int, name)
    end subroutine

    recursive subroutine perflow_region_end(name)
        character(*), intent(in) :: name
        call mark(2_c_int, name)
    end subroutine

    recursive subroutine perflow_snapshot(name)
        character(*), intent(in) :: name
        call mark(3_c_int, name)
    end subroutine
end module
