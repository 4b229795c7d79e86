! Plays a compiler whose .TRUE. is -1 and whose .NOT. negates every bit, with integers. It runs on 2 ranks.
program logicals
  implicit none
  include 'mpif.h'
  integer, parameter :: true = -1, false = 0, not_one = -2
  integer :: rank, ierror, grid, line, dimensions, mine(4), sizes(2), periods(2), place(2)

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  mine = merge([true, true, not_one, not_one], [true, not_one, not_one, false], rank == 0)
  call reduces(MPI_LAND, [true, false, false, false])
  call reduces(MPI_LOR, [true, true, false, false])
  call reduces(MPI_LXOR, [false, true, false, false])
  mine = merge([1, 1, 0, 0], [1, 0, 1, 0], rank == 0)
  call reduces(MPI_LAND, [1, 0, 0, 0])
  call reduces(MPI_LOR, [1, 1, 1, 0])
  call reduces(MPI_LXOR, [0, 1, 1, 0])

  call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 1], [not_one, true], false, grid, ierror)
  call MPI_Cart_get(grid, 2, sizes, periods, place, ierror)
  if (any(iand(periods, 1) /= [0, 1])) error stop 'an array of a given length'
  call MPI_Cart_sub(grid, [true, not_one], line, ierror)
  call MPI_Cartdim_get(line, dimensions, ierror)
  if (dimensions /= 1) error stop "an array of the grid's length"
  call scalar()
  call MPI_Finalize(ierror)
  if (rank == 0) print '(a)', 'passed'

contains

  subroutine reduces(op, expected)
    integer :: op, expected(4), found(4)
    call MPI_Allreduce(mine, found, 4, MPI_LOGICAL, op, MPI_COMM_WORLD, ierror)
    if (any(found /= expected)) error stop 'a reduction'
  end subroutine

  subroutine scalar()
    integer :: status(MPI_STATUS_SIZE), cancelled
    status = 0
    call MPI_Status_set_cancelled(status, not_one, ierror)
    call MPI_Test_cancelled(status, cancelled, ierror)
    if (cancelled /= false) error stop 'a scalar'
  end subroutine
end program
