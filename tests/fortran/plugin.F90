! Uses the special values from a shared object that host.c loads. It runs on 2 ranks.
#include "face.h"

subroutine run() bind(C)
  use face
  implicit none
  integer, volatile :: total
  integer :: sources, targets, none(1)
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: weighted
  HANDLE(MPI_Request) :: requests(2000)
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Comm) :: graph

  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  total = 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call check(total == 2, 'MPI_IN_PLACE')

  call MPI_Get_address(total, address(1), ierror)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
  call MPI_Type_commit(absolute, ierror)
  call MPI_Sendrecv(7, 1, MPI_INTEGER, 0, 5, MPI_BOTTOM, 1, absolute, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
  call check(total == 7, 'MPI_BOTTOM')
  call check(FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0, 'MPI_STATUS_IGNORE')

  requests = MPI_REQUEST_NULL
  call MPI_Waitall(size(requests), requests, MPI_STATUSES_IGNORE, ierror)
  call check(FIELD_AT(MPI_STATUSES_IGNORE, 1, MPI_TAG) == 0, 'MPI_STATUSES_IGNORE')

  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
    MPI_INFO_NULL, .false., graph, ierror)
  call MPI_Dist_graph_neighbors_count(graph, sources, targets, weighted, ierror)
  call check(.not. weighted, 'MPI_UNWEIGHTED')
end subroutine
