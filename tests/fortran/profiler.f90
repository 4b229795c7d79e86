! Replaces a routine of each module by its specific name, and calls the twin. It runs on 1 rank.
module counters
  integer :: classic = 0, modern = 0
end module

subroutine MPI_Bcast(buffer, count, datatype, root, comm, ierror)
  use mpi, only: PMPI_Bcast
  use counters
  integer :: buffer(*), count, datatype, root, comm, ierror
  classic = classic + count
  call PMPI_Bcast(buffer, count, datatype, root, comm, ierror)
end subroutine

subroutine MPI_Reduce_local_f08ts(inbuf, inoutbuf, count, datatype, op, ierror)
  use mpi_f08, only: MPI_Datatype, MPI_Op, PMPI_Reduce_local
  use counters
  type(*), dimension(..), intent(in) :: inbuf
  type(*), dimension(..) :: inoutbuf
  integer, intent(in) :: count
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Op), intent(in) :: op
  integer, optional, intent(out) :: ierror
  modern = modern + count
  call PMPI_Reduce_local(inbuf, inoutbuf, count, datatype, op, ierror)
end subroutine

subroutine call_classic()
  use mpi
  integer :: values(2), ierror
  call MPI_Bcast(values, 2, MPI_INTEGER, 0, MPI_COMM_SELF, ierror)
end subroutine

program profiler
  use mpi_f08
  use counters
  implicit none
  integer :: values(5)
  call MPI_Init()
  call call_classic()
  values = 1
  call MPI_Reduce_local([1, 2, 3], values(::2), 3, MPI_INTEGER, MPI_SUM)
  if (classic /= 2 .or. modern /= 3) error stop 'the calls were not seen'
  if (any(values /= [2, 1, 3, 1, 4])) error stop 'the section was not passed on'
  call MPI_Finalize()
  print '(a)', 'passed'
end program
