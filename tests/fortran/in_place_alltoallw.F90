! Ranks i and j swap i + j + 1 integers, in types with gaps and offsets. It runs on 3 ranks.
#include "face.h"

program in_place_alltoallw
  use face
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: room = 16, gap = -1
  integer :: block(room, 0:2), apart(room, 0:2)
  integer :: counts(0:2), displacements(0:2), peer, at, form
  HANDLE(MPI_Datatype) :: types(0:2)
  HANDLE(MPI_Request) :: request
  integer, pointer, contiguous :: no_counts(:)
  HANDLE(MPI_Datatype), pointer, contiguous :: no_types(:)

  call start()
  call c_f_pointer(c_null_ptr, no_counts, [3])
  call c_f_pointer(c_null_ptr, no_types, [3])
  counts = 1
  do peer = 0, 2
    displacements(peer) = 4 * room * peer
    call MPI_Type_create_indexed_block(rank + peer + 1, 1, [(2 * at + 1, at = 0, 4)], MPI_INTEGER, &
      types(peer), ierror)
    call MPI_Type_commit(types(peer), ierror)
  end do

  do form = 1, 2
    block = filled(.true.)
    apart = gap
    call MPI_Alltoallw(block, counts, displacements, types, apart, counts, displacements, types, &
      MPI_COMM_WORLD, ierror)
    if (form == 1) then
      call MPI_Alltoallw(MPI_IN_PLACE, no_counts, no_counts, no_types, block, counts, displacements, types, &
        MPI_COMM_WORLD, ierror)
    else
      call MPI_Ialltoallw(MPI_IN_PLACE, no_counts, no_counts, no_types, block, counts, displacements, types, &
        MPI_COMM_WORLD, request, ierror)
      call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
      call MPI_F_sync_reg(block)
    end if
    call check(all(block == filled(.false.)), 'the data and the gaps')
    call check(all(block == apart), 'the same as out of place')
  end do
  call finish()

contains

  function filled(is_outgoing)
    logical :: is_outgoing
    integer :: filled(room, 0:2), other, item
    filled = gap
    do other = 0, 2
      do item = 1, rank + other + 1
        filled(2 * item, other) = merge(100 * rank + 10 * other, 100 * other + 10 * rank, is_outgoing) + item
      end do
    end do
  end function
end program
