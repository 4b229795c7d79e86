! Everything that Fortran passes differently from C, apart from callbacks. It runs on 2 ranks.
#include "face.h"

program arguments
  use face
  implicit none

  call start()
  call buffers_of_any_type()
  call buffer_sentinels()
  call statuses_and_indices()
  call strings()
  call info_strings()
  call logicals_and_weights()
  call memory()
  call finish()

contains

  subroutine buffers_of_any_type()
    integer :: whole
    real :: fractions(2, 2)
    character(len=5) :: word
    whole = rank + 7
    fractions = rank + 0.5
    word = merge('hello', '     ', rank == 0)
    call MPI_Bcast(whole, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, ierror)
    call MPI_Bcast(fractions, 4, MPI_REAL, 0, MPI_COMM_WORLD, ierror)
    call MPI_Bcast(word, 5, MPI_CHARACTER, 0, MPI_COMM_WORLD, ierror)
    call check(whole == 7 .and. all(fractions == 0.5) .and. word == 'hello', 'broadcasts')
    call check(MPI_Wtick() > 0 .and. MPI_Wtick() < 1, 'a function that returns a real')
  end subroutine

  subroutine buffer_sentinels()
    integer :: values(2)
    integer(MPI_ADDRESS_KIND) :: first(1), second
    HANDLE(MPI_Datatype) :: absolute
    values = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    call check(all(values == 3), 'MPI_IN_PLACE')

    call MPI_Get_address(values(1), first(1), ierror)
    call MPI_Get_address(values(2), second, ierror)
    call check(second - first(1) == 4, 'addresses')
    call MPI_Type_create_hindexed(1, [2], first, MPI_INTEGER, absolute, ierror)
    call MPI_Type_commit(absolute, ierror)
    values = rank + 10
    call MPI_F_sync_reg(values)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, ierror)
    call MPI_F_sync_reg(values)
    call check(all(values == 11), 'MPI_BOTTOM')
    call MPI_Type_free(absolute, ierror)
    call check(absolute == MPI_DATATYPE_NULL, 'a freed handle')
  end subroutine

  subroutine statuses_and_indices()
    integer :: received(3)
    integer :: index, indices(3), done
    logical :: flag
    HANDLE(MPI_Request) :: requests(3)
    STATUS(status)
    STATUSES(statuses, 3)
    do index = 1, 3
      call MPI_Irecv(received(index), 1, MPI_INTEGER, 0, index, MPI_COMM_SELF, requests(index), ierror)
    end do
    call MPI_Testany(3, requests, index, flag, status, ierror)
    call check(.not. flag .and. index == MPI_UNDEFINED, 'no index yet')
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, ierror)
    call MPI_Waitany(3, requests, index, status, ierror)
    call check(index == 1 .and. FIELD(status, MPI_TAG) == 1, 'the first index')

    call MPI_Send(rank, 1, MPI_INTEGER, 0, 3, MPI_COMM_SELF, ierror)
    indices = 50
    call MPI_Waitsome(3, requests, done, indices, statuses, ierror)
    call check(done == 1 .and. all(indices == [3, 50, 50]), 'only the returned indices change')
    call check(FIELD_AT(statuses, 1, MPI_TAG) == 3, 'an array of statuses')

    call MPI_Sendrecv(rank, 1, MPI_INTEGER, 0, 2, done, 0, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, &
      MPI_STATUS_IGNORE, ierror)
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, ierror)
    call check(FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0, 'MPI_STATUS_IGNORE is not written')
    call check(FIELD_AT(MPI_STATUSES_IGNORE, 1, MPI_TAG) == 0, 'MPI_STATUSES_IGNORE is not written')
    call MPI_Waitsome(3, requests, done, indices, statuses, ierror)
    call check(done == MPI_UNDEFINED, 'no requests left')
  end subroutine

  subroutine strings()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=MPI_MAX_ERROR_STRING) :: message
    integer :: length
    name = repeat('x', len(name))
    call MPI_Comm_set_name(MPI_COMM_SELF, 'only me   ', ierror)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, ierror)
    call check(name == 'only me' .and. length == 7, 'a name')
    call MPI_Error_string(MPI_ERR_RANK, message, length, ierror)
    call check(length > 0 .and. len_trim(message) == length, 'an error string')
  end subroutine

  subroutine info_strings()
    HANDLE(MPI_Info) :: info
    character(len=12) :: value
    integer :: length
    logical :: found
    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, '  key ', ' six ch  ', ierror)
    call MPI_Info_get(info, 'key', len(value), value, found, ierror)
    call check(found .and. value == 'six ch', 'blanks around a key and a value')

#if !defined(MPI_3)
    length = 0
    call MPI_Info_get_string(info, 'key', length, value, found, ierror)
    call check(length == 6 .and. value == 'six ch', 'asking for the length')
    length = 3
    call MPI_Info_get_string(info, 'key', length, value, found, ierror)
    call check(length == 6 .and. value == 'six', 'a truncated value')
    length = 100
    call MPI_Info_get_string(info, 'absent', length, value, found, ierror)
    call check(.not. found .and. value == 'six', 'an absent key')
#endif
    call MPI_Info_free(info, ierror)
  end subroutine

  subroutine logicals_and_weights()
    HANDLE(MPI_Comm) :: comm
    integer :: dims(2), coords(2), inward, outward
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 1], [.false., .true.], .false., comm, ierror)
    call MPI_Cart_get(comm, 2, dims, periods, coords, ierror)
    call check(all(periods .eqv. [.false., .true.]), 'an array of logicals')
    call MPI_Comm_free(comm, ierror)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], &
      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, ierror)
    call MPI_Dist_graph_neighbors_count(comm, inward, outward, weighted, ierror)
    call check(.not. weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(comm, ierror)
  end subroutine

  subroutine memory()
    use, intrinsic :: iso_c_binding
    type(c_ptr) :: address
    integer, pointer :: block(:)
    integer :: bytes, untouched(2)
    call MPI_Alloc_mem(4096_MPI_ADDRESS_KIND, MPI_INFO_NULL, address, ierror)
    call c_f_pointer(address, block, [1024])
    untouched = 5
    call MPI_Buffer_attach(block, 4096, ierror)
#if defined(USE_MPI_F08)
    call MPI_Buffer_detach(address, bytes)
    call check(c_associated(address, c_loc(block)), 'the detached address')
#else
    call MPI_Buffer_detach(untouched, bytes, ierror)
#endif
    call check(bytes == 4096 .and. all(untouched == 5), 'a detached buffer')
#if !defined(MPIF_H)
    call MPI_Sizeof(block, bytes, ierror)
    call check(bytes == 4, 'the size of an integer')
    call MPI_Sizeof((1.0, 1.0), bytes, ierror)
    call check(bytes == 8, 'the size of a complex number')
#endif
    call MPI_Free_mem(block, ierror)
  end subroutine
end program
