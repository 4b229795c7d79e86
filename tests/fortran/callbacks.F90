! Reductions, error handlers, attributes and generalized requests that call Fortran. It runs on 2 ranks.
#include "face.h"

module subroutines
  use face
  use, intrinsic :: iso_c_binding
  implicit none
  integer(MPI_ADDRESS_KIND), parameter :: wide = 2_MPI_ADDRESS_KIND**40
  integer(MPI_ADDRESS_KIND) :: deleted = 0
  integer :: handled = MPI_SUCCESS
contains
#if defined(USE_MPI_F08)
  subroutine append_digit(left_address, right_address, count, datatype)
    type(c_ptr), value :: left_address, right_address
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call c_f_pointer(left_address, left, [count])
    call c_f_pointer(right_address, right, [count])
#else
  subroutine append_digit(left, right, count, datatype)
    integer :: count, datatype, left(count), right(count)
#endif
    call check(datatype == MPI_INTEGER, 'the datatype of a reduction')
    right = 10 * left + right
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code, ignored
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(code, handled, ignored)
  end subroutine

  subroutine add_state(comm, key, state, original, copy, flag, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: state, original, copy
    logical :: flag
    copy = original + state
    flag = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = value
    code = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, code)
    integer(MPI_ADDRESS_KIND) :: state
    STATUS(status)
    integer :: code
    call MPI_Status_set_cancelled(status, .false., code)
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state - wide), code)
  end subroutine

  subroutine release(state, code)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: code
    deleted = state
    code = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, code)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: code
    if (.not. complete) handled = -1
    code = MPI_SUCCESS
  end subroutine
end module

program callbacks
  use subroutines
  implicit none

  call start()
  call reduction()
  call error_handler()
  call attributes()
  call generalized_request()
  call finish()

contains

  subroutine reduction()
    HANDLE(MPI_Op) :: op
    integer :: digits(2)
    call MPI_Op_create(append_digit, .false., op, ierror)
    call MPI_Allreduce([rank + 1, rank + 5], digits, 2, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
    call check(all(digits == [12, 56]), 'a reduction in rank order')
    call MPI_Op_free(op, ierror)
  end subroutine

  subroutine error_handler()
    HANDLE(MPI_Errhandler) :: handler
    call MPI_Comm_create_errhandler(note_error, handler, ierror)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, ierror)
    call check(handled == MPI_ERR_RANK .and. ierror /= MPI_SUCCESS, 'an error handler')
    call MPI_Errhandler_free(handler, ierror)
  end subroutine

  subroutine attributes()
    HANDLE(MPI_Comm) :: copy
    integer :: own, duplicated, dropped
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
    call check(found .and. value >= 32767 .and. value <= huge(0), 'a predefined attribute')

    call MPI_Comm_create_keyval(add_state, note_deletion, own, wide, ierror)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, duplicated, wide, ierror)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, wide, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, own, wide + 1, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, duplicated, -wide, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, dropped, wide, ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
    call MPI_Comm_get_attr(copy, own, value, found, ierror)
    call check(found .and. value == 2 * wide + 1, 'a copy callback')
    call MPI_Comm_get_attr(copy, duplicated, value, found, ierror)
    call check(found .and. value == -wide, 'MPI_COMM_DUP_FN')
    call MPI_Comm_get_attr(copy, dropped, value, found, ierror)
    call check(.not. found, 'MPI_COMM_NULL_COPY_FN')
    call MPI_Comm_free(copy, ierror)
    call check(deleted == 2 * wide + 1, 'a delete callback')
  end subroutine

  subroutine generalized_request()
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: count
    state = wide + 3
    call MPI_Grequest_start(query, release, cancel, state, request, ierror)
    call MPI_Cancel(request, ierror)
    call MPI_Grequest_complete(request, ierror)
    call MPI_Wait(request, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    call check(handled == -1 .and. count == 3 .and. deleted == wide + 3, 'a generalized request')
  end subroutine
end program
