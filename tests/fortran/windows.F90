! Windows: addresses, attributes, a handler, and array sections as the buffers of calls that end later.
#include "face.h"

module window_callbacks
  use face
  integer :: handled = 0
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine on_error(window, code)
    HANDLE(MPI_Win) :: window
    integer :: code
    handled = code
  end subroutine

  subroutine on_delete(window, key, value, state, code)
    HANDLE(MPI_Win) :: window
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = value + state
    code = MPI_SUCCESS
  end subroutine
end module

program windows
  use window_callbacks
  use, intrinsic :: iso_c_binding
  implicit none
  HANDLE(MPI_Win) :: window
  HANDLE(MPI_Errhandler) :: handler
  type(c_ptr) :: base
  integer, pointer :: memory(:)
  integer, volatile :: sent(8), got(8)
  integer :: i, key, other
  integer(MPI_ADDRESS_KIND), parameter :: zero = 0, bytes = 16, state = 100, seven = 7
  integer(MPI_ADDRESS_KIND) :: value
  integer(MPI_COUNT_KIND) :: notified
  logical :: found

  call start()
  other = ranks - 1 - rank
  call MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, window, ierror)
  call c_f_pointer(base, memory, [4])
  call MPI_Win_get_attr(window, MPI_WIN_BASE, value, found, ierror)
  call check(found .and. value == transfer(base, value), 'the base')
  call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, found, ierror)
  call check(found .and. value == bytes, 'the size')
  call MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, value, found, ierror)
  call check(found .and. value == MPI_WIN_FLAVOR_ALLOCATE, 'the flavor')

  sent = [(10 * rank + i, i = 1, 8)]
  got = 0
#if defined(PEER)
  call MPI_Win_fence(0, window, ierror)
  call MPI_Put(sent, 4, MPI_INTEGER, other, zero, 4, MPI_INTEGER, window, ierror)
  call MPI_Win_fence(0, window, ierror)
  call check(all(memory == [(10 * other + i, i = 1, 4)]), 'a put')
#else
  call MPIX_Win_create_notify(window, 1, ierror)
  call MPI_Win_fence(0, window, ierror)
  call MPIX_Put_notify(sent, 4, MPI_INTEGER, other, zero, 4, MPI_INTEGER, 0, window, ierror)
  call MPI_Win_fence(0, window, ierror)
  call MPIX_Win_get_notify(window, 0, notified, ierror)
  call check(notified == 1 .and. all(memory == [(10 * other + i, i = 1, 4)]), 'a notified put')
#endif
#if defined(USE_MPI_F08) && !defined(OPEN_MPI)
  call MPI_Get(got(1:8:2), 4, MPI_INTEGER, other, zero, 4, MPI_INTEGER, window)
  call MPI_Win_fence(0, window)
  call check(all(got(1:8:2) == sent(1:4)) .and. all(got(2:8:2) == 0), 'a get into a section')
#endif

  call MPI_Win_create_errhandler(on_error, handler, ierror)
  call MPI_Win_set_errhandler(window, handler, ierror)
  call MPI_Win_unlock(other, window, ierror)
  call check(handled == MPI_ERR_RMA_SYNC .and. ierror == handled, 'the handler')

  call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, key, state, ierror)
  call MPI_Win_set_attr(window, key, seven, ierror)
  call MPI_Win_free(window, ierror)
  call check(deleted == 107, 'the deletion of an attribute')
  call finish()
end program
