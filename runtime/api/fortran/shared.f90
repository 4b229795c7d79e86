type, bind(C) :: MPI_Status
  integer(MPI_INTEGER_KIND), private :: count_lo, count_hi_and_cancelled
  integer(MPI_INTEGER_KIND) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
end type

interface
  subroutine MPI_Sizeof(x, size, ierror) bind(C, name="MPI_Sizeof_f08ts")
    import :: MPI_INTEGER_KIND
    type(*), dimension(..) :: x
    integer(MPI_INTEGER_KIND), intent(out) :: size
    integer(MPI_INTEGER_KIND), optional, intent(out) :: ierror
  end subroutine

  subroutine MPI_F_sync_reg(buf)
!GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
!DEC$ ATTRIBUTES NO_ARG_CHECK :: buf
!DIR$ IGNORE_TKR buf
    type(*), dimension(*), target :: buf
  end subroutine
end interface
