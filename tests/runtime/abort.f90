! Rank 0 writes to a file and to standard output, and then makes a fatal mistake.
program mistake
  use mpi
  implicit none
  integer :: error, rank
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) then
    open (20, file='fortran.log')
    write (20, '(a)') 'no mesh'
    write (*, '(a)') 'no mesh'
    call MPI_Send(rank, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD, error)
  end if
  call MPI_Barrier(MPI_COMM_WORLD, error)
end program
