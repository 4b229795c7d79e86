! Usage: hello RANKS. Uses the mpi module, or mpif.h with -DMPIF_H, or mpi_f08 with -DUSE_F08.
program hello
#if defined(USE_F08)
  use mpi_f08
#elif !defined(MPIF_H)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer :: rank, ranks, asked, total, ierror
  character(len=16) :: argument
  logical :: right

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  asked = ranks
  if (command_argument_count() > 0) then
    call get_command_argument(1, argument)
    read (argument, *) asked
  end if

  total = rank
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  right = ranks == asked .and. total == asked * (asked - 1) / 2
  if (.not. right) then
    print '(4(a,i0))', 'FAILED: rank ', rank, ' of ', ranks, ' summed the ranks to ', total, &
      '; ranks asked for: ', asked
  else if (rank == 0) then
    print '(a,i0,a)', 'checked: Fortran, ', ranks, ' ranks'
  end if
  flush (6)
  call MPI_Finalize(ierror)
  if (.not. right) stop 1
end program hello
