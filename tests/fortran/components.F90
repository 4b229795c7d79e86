! Sections of the modules' buffers that the compiler describes in unusual ways. It runs on 1 rank.
#include "face.h"

program components
  use face
  implicit none
  type particle
    integer :: x, y, z
  end type
  integer, parameter :: wanted(4) = [1, 2, 3, 4]
  type(particle), target, asynchronous :: particles(8)
  integer, asynchronous :: grid(2, 4)
  integer, pointer :: ys(:)
  HANDLE(MPI_Request) :: request

  call start()
  grid = 0
  call MPI_Irecv(grid(2, :), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
  call deliver()
  call check(all(grid(2, :) == wanted) .and. all(grid(1, :) == 0), 'a row, in a nonblocking call')

  particles = particle(0, 0, 0)
  call MPI_Sendrecv(wanted, 4, MPI_INTEGER, 0, 0, particles%y, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &
    MPI_STATUS_IGNORE, ierror)
  call arrived(1, 'a component')

  ys => particles%y
  call through(ys)

  ! MPICH sets the constant for gfortran too, which passes a temporary here.
#if !defined(PEER)
  if (MPI_SUBARRAYS_SUPPORTED) then
    call MPI_Irecv(particles%y, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
    call arrived(1, 'a component, in a nonblocking call')
  end if
#endif
#ifdef __flang__
  call check(MPI_SUBARRAYS_SUPPORTED, 'MPI_SUBARRAYS_SUPPORTED')
#endif

  call litter_the_stack()
  call intrinsic_result()
  call finish()

contains

  subroutine litter_the_stack()
    integer(MPI_ADDRESS_KIND), volatile :: litter(400)
    litter = 24
#if defined(__GFORTRAN__) && __GNUC__ >= 13
    litter = loc(litter)
#endif
  end subroutine

  ! gfortran 11, and 13 and later, leave the span of such an array unset.
  subroutine intrinsic_result()
    integer, allocatable :: square(:, :)
    square = reshape(grid(2, :), [2, 2])
    call MPI_Isend(square, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call MPI_Recv(grid(1, :), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    call check(all(grid(1, :) == wanted), "an intrinsic function's result")
  end subroutine

  subroutine through(argument)
    integer, pointer :: argument(:)
#if !defined(__GFORTRAN__) || __GNUC__ >= 12
    call MPI_Sendrecv(wanted, 4, MPI_INTEGER, 0, 0, argument, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, &
      MPI_STATUS_IGNORE, ierror)
    call arrived(1, 'a pointer argument')
#endif
    call MPI_Irecv(argument(::2), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    call deliver()
    call arrived(2, 'a section of a pointer argument, in a nonblocking call')
  end subroutine

  subroutine deliver()
    call MPI_Send(wanted, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  end subroutine

  subroutine arrived(step, what)
    integer :: step
    character(len=*) :: what
    call check(all(particles(:4 * step:step)%y == wanted) .and. all(particles%x + particles%z == 0), what)
    particles = particle(0, 0, 0)
  end subroutine
end program
