! Old programs do not mark a nonblocking call's buffer ASYNCHRONOUS. It runs on 1 rank.
#include "face.h"

program optimised
  use face
  implicit none
  integer :: received, before
  HANDLE(MPI_Request) :: request

  call start()
  call MPI_Irecv(received, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
  ! The compiler now has a value that it could go on using.
  before = received
  call MPI_Send(before + 1, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call check(received /= before, 'the buffer is read again after the wait')
  call finish()
end program
