! Lets one source be compiled against mpif.h (MPIF_H), `use mpi` (USE_MPI) or `use mpi_f08` (USE_MPI_F08).
#if defined(USE_MPI_F08)
#define HANDLE(name) type(name)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#define FIELD(status, field) status%field
#define FIELD_AT(statuses, index, field) statuses(index)%field
#else
#define HANDLE(name) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define FIELD(status, field) status(field)
#define FIELD_AT(statuses, index, field) statuses(field, index)
#endif

module face
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  integer :: ierror, rank, ranks
contains
  subroutine start()
    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  end subroutine

  subroutine check(holds, what)
    logical :: holds
    character(len=*) :: what
    if (holds) return
    print '(a, i0, 2a)', 'rank ', rank, ' failed: ', what
    error stop 1
  end subroutine

  subroutine finish()
    call MPI_Finalize(ierror)
    if (rank == 0) print '(a)', 'passed'
  end subroutine
end module
