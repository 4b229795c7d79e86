! The Fortran half of a program whose other half is mixed.c. It runs on 1 rank.
program mixed
  use mpi
  implicit none
  interface
    subroutine look_from_c(address_key, integer_key, pointer_key, pointer, status, statuses) bind(C)
      import
      integer :: address_key, integer_key, pointer_key, status(*), statuses(*)
      integer(MPI_ADDRESS_KIND) :: pointer
    end subroutine
  end interface
  integer :: ierror, address_key, integer_key, pointer_key, copy
  integer(MPI_ADDRESS_KIND) :: pointer, value
  logical :: found

  call MPI_Init(ierror)
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, address_key, 0_MPI_ADDRESS_KIND, ierror)
  call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, integer_key, 0, ierror)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, address_key, 2_MPI_ADDRESS_KIND**40, ierror)
  call MPI_Attr_put(MPI_COMM_WORLD, integer_key, -7, ierror)
  call look_from_c(address_key, integer_key, pointer_key, pointer, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE)

  call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
  call MPI_Comm_get_attr(copy, pointer_key, value, found, ierror)
  if (.not. found .or. value /= pointer) error stop 'a pointer from C'
  call MPI_Comm_get_attr(copy, integer_key, value, found, ierror)
  if (.not. found .or. value /= -7) error stop 'a default integer, widened'
  call MPI_Finalize(ierror)
  print '(a)', 'passed'
end program
