! What only mpi_f08 has, large counts and an optional ierror, and array sections in every kind of call.
! It runs on 2 ranks.
#include "face.h"

module operations
  use face
  use, intrinsic :: iso_c_binding
  implicit none
contains
  subroutine count_elements(left, right, count, datatype)
    type(c_ptr), value :: left, right
    integer(MPI_COUNT_KIND) :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: elements(:)
    call c_f_pointer(right, elements, [count])
    elements = int(count)
  end subroutine
end module

program sections
  use operations
  implicit none
  integer, asynchronous :: grid(6, 5)
  integer :: mine(6, 5), theirs(6, 5), expected(6, 5), at
  type(MPI_Request) :: requests(2)

  call start()
  mine = reshape([(100 * rank + at, at = 1, 30)], shape(mine))
  theirs = mine + 100 * (1 - 2 * rank)
  call blocking()
  call nonblocking()
  call persistent()
  call abandoned()
  call collective()
  call partitioned()
  call lent_buffers()
  call compiler_facts()
  call large_counts()
  call finish()

contains

  subroutine blocking()
    type(MPI_Datatype) :: alternate
    call MPI_Type_vector(2, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    grid = mine
    call MPI_Sendrecv(mine(2, 5:1:-2), 1, alternate, 1 - rank, 0, grid(3, :), 5, MPI_INTEGER, 1 - rank, 0, &
      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    expected = mine
    expected(3, :2) = theirs(2, [5, 1])
    call check(all(grid == expected), 'a derived type on a reversed section, and a short message')
    call MPI_Allreduce(mine([4, 1], 1), grid(6, 4:5), 2, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD)
    call check(all(grid(6, 4:5) == [104, 101]), 'a vector subscript')
  end subroutine

  subroutine nonblocking()
    grid = mine
    call MPI_Irecv(grid(1:5:2, 2:4), 8, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    grid(5, 4) = -1
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Isend(grid(2:6:2, 1:5:2), 8, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    expected = mine
    expected(1:5:2, 2:4) = theirs(2:6:2, 1:5:2)
    expected(5, 4) = -1
    call check(all(grid == expected), 'a nonblocking exchange, with a write to an element that it leaves out')
  end subroutine

  subroutine persistent()
    integer :: round
    logical :: done
    call MPI_Recv_init(grid(1, :), 5, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Send_init(grid(2, :), 5, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    do round = 1, 3
      grid = round * mine
      call MPI_Startall(2, requests)
      done = .false.
      do while (.not. done)
        call MPI_Request_get_status(requests(1), done, MPI_STATUS_IGNORE)
      end do
      call check(all(grid(1, :) == round * theirs(2, :)), 'each start sends what the section then holds')
      grid(1, 1) = -1
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      call check(grid(1, 1) == -1, 'data arrives once')
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine abandoned()
    grid = mine
    call MPI_Irecv(grid(1, :), 5, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Request_free(requests(1))
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Issend(grid(2, :), 5, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Request_free(requests(2))
    call MPI_Sendrecv_replace(at, 1, MPI_INTEGER, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Barrier(MPI_COMM_WORLD)
    call check(all(grid(1, :) == theirs(2, :)), 'requests that are freed while active')
  end subroutine

  subroutine collective()
    grid = mine
    call MPI_Iallreduce(MPI_IN_PLACE, grid(::2, :), 15, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    expected = mine
    expected(::2, :) = mine(::2, :) + theirs(::2, :)
    call check(all(grid == expected), 'a nonblocking reduction in place')
  end subroutine

  subroutine partitioned()
    integer :: part
    logical :: done
    call MPI_Precv_init(grid(1, :), 5, 1_MPI_COUNT_KIND, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, &
      MPI_INFO_NULL, requests(1))
    call MPI_Psend_init(grid(2, :), 5, 1_MPI_COUNT_KIND, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, &
      MPI_INFO_NULL, requests(2))
    grid = 0
    call MPI_Startall(2, requests)
    do part = 1, 5
      grid(2, part) = mine(2, part)
      call MPI_Pready(part - 1, requests(2))
    end do
    done = .false.
    do while (.not. done)
      call MPI_Parrived(requests(1), 4, done)
    end do
    call check(grid(1, 5) == theirs(2, 5), 'a partition that has arrived')
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(grid(1, :) == theirs(2, :)), 'partitions that are filled after the start')
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine lent_buffers()
    type(c_ptr) :: address
    integer :: class, bytes
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Comm_attach_buffer(MPI_COMM_WORLD, grid(1, :), 20, ierror)
    call MPI_Error_class(ierror, class)
    call check(class == MPI_ERR_BUFFER, 'an attached buffer must be contiguous')

    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Buffer_detach(address, bytes)
    call check(transfer(address, 0_c_intptr_t) == loc(MPI_BUFFER_AUTOMATIC), 'MPI_BUFFER_AUTOMATIC')
  end subroutine

  subroutine compiler_facts()
    type(MPI_Info) :: info
    character(len=8) :: value
    logical :: truth, falsehood, found
    integer :: class
    call MPI_Abi_get_fortran_booleans(storage_size(truth) / 8, truth, falsehood, found)
    call check(found .and. transfer(truth, 0) == transfer(.true., 0) .and. .not. falsehood, 'the logicals')
    call MPI_Abi_get_fortran_info(info)
    call MPI_Info_get(info, 'mpi_double_precision_size', len(value), value, found)
    call check(found .and. value == '8', 'the size of a type')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Abi_set_fortran_info(info, ierror)
    call MPI_Error_class(ierror, class)
    call check(class == MPI_ERR_ABI, 'the facts cannot be changed')
  end subroutine

  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: many = 3000000000_MPI_COUNT_KIND
    integer(MPI_COUNT_KIND) :: bytes
    type(MPI_Datatype) :: huge_type
    type(MPI_Op) :: op
    call MPI_Type_contiguous(many, MPI_INTEGER, huge_type)
    call MPI_Type_size(huge_type, bytes)
    call check(bytes == 4 * many, 'a type of three billion integers')
    call check(MPI_Aint_diff(bytes, many) == 3 * many, 'a function that returns an address')
    call MPI_Op_create_c(count_elements, .true., op)
    grid = 0
    call MPI_Reduce_local(mine, grid, 30_MPI_COUNT_KIND, MPI_INTEGER, op)
    call check(all(grid == 30), 'a reduction with a large count')
  end subroutine
end program
