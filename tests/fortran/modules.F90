! What a program binds in an mpi_f08 module itself, beside MPI's routines. It runs on 1 rank.
program modules
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
  class(*), allocatable :: anything, again
  type(MPI_Comm) :: comms(2)
  type(MPI_Status) :: status
  integer :: rank, bytes(4)
  logical :: flag

  call MPI_Init()
  call PMPI_Comm_rank(MPI_COMM_WORLD, rank)
  call PMPI_Allreduce(MPI_IN_PLACE, rank, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  comms = [MPI_COMM_WORLD, MPI_COMM_SELF]
  if (rank /= 0 .or. .not. comms(1) == MPI_COMM_WORLD .or. .not. comms(1) /= comms(2)) error stop 'operators'

  allocate(anything, source=comms(2))
  allocate(again, source=anything)
  select type (again)
  class default
    if (storage_size(again) /= 32 .or. transfer(again, 0) /= MPI_COMM_SELF%MPI_VAL) error stop 'a polymorphic handle'
  end select
  call MPI_Iprobe(MPI_PROC_NULL, 0, MPI_COMM_SELF, flag, status)
  deallocate(anything)
  allocate(anything, source=status)
  if (storage_size(anything) /= storage_size(status) .or. same_type_as(anything, again)) error stop 'a polymorphic status'

  call MPI_Sizeof(1_c_int16_t, bytes(1))
  call MPI_Sizeof(reshape([1d0, 2d0], [1, 2]), bytes(2))
  call MPI_Sizeof((1d0, 1d0), bytes(3))
  call MPI_Sizeof('c', bytes(4))
  if (any(bytes /= [2, 8, 16, 1])) error stop 'sizes'
#if defined(MPICH)
  call mpich_only()
#endif
  call MPI_Finalize()
  print '(a)', 'passed'

#if defined(MPICH)
contains
  subroutine mpich_only()
    interface
      function dlsym(handle, name) bind(C)
        import
        type(c_ptr), value :: handle
        character(c_char) :: name(*)
        type(c_ptr) :: dlsym
      end function
    end interface
    integer(c_intptr_t), pointer :: in_c
    type(MPI_Request) :: request
    integer, asynchronous :: grid(3, 4)
    integer :: old(MPI_STATUS_SIZE), code, class

    call c_f_pointer(dlsym(c_null_ptr, 'MPI_F08_STATUS_IGNORE' // c_null_char), in_c)
    if (in_c /= loc(MPI_STATUS_IGNORE)) error stop 'MPI_F08_STATUS_IGNORE in C'
    if (comms(1) /= MPI_COMM_WORLD%MPI_VAL .or. comms(2)%MPI_VAL == comms(1)) error stop 'a handle and an integer'

    grid = 0
    call MPI_Irecv(grid(2, :), 4_MPI_COUNT_KIND, MPI_INTEGER, 0, 9, MPI_COMM_SELF, request)
    call PMPI_Send([1, 2, 3, 4], 4_MPI_COUNT_KIND, MPI_INTEGER, 0, 9, MPI_COMM_SELF)
    call MPI_Wait(request, status)
    if (any(grid(2, :) /= [1, 2, 3, 4]) .or. sum(grid) /= 10) error stop 'a section with a large count'
    call MPI_Status_f082f(status, old)
    if (old(MPI_TAG) /= 9) error stop 'a converted status'

    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPIX_Comm_revoke(MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class)
    if (class /= MPI_ERR_UNSUPPORTED_OPERATION) error stop 'an absent extension'
    flag = .true.
    call MPIX_Comm_agree(MPI_COMM_WORLD, flag, code)
    if (code /= MPI_SUCCESS .or. .not. flag) error stop 'an extension'
  end subroutine
#endif
end program
