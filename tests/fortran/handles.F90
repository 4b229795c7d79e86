! Arrays of handles, which are wider in C for Open MPI's programs. It runs on 2 ranks, and spawns itself.
#include "face.h"

program handles
  use face
  implicit none
  HANDLE(MPI_Comm) :: parent

  call start()
  call MPI_Comm_get_parent(parent, ierror)
  if (parent /= MPI_COMM_NULL) then
    call child()
  else
    call many_requests()
    call datatypes()
    call neighbours()
    call spawn()
    call finish()
  end if

contains

  subroutine many_requests()
    integer, parameter :: count = 100
    integer, volatile :: received(count)
    integer :: i, index
    logical :: flag
    HANDLE(MPI_Request) :: requests(count)
    HANDLE(MPI_Message) :: message
    STATUSES(statuses, count)
    do i = 1, count
      call MPI_Recv_init(received(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(i), ierror)
    end do
    call MPI_Startall(count, requests, ierror)
    do i = 1, count
      call MPI_Send(-i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, ierror)
    end do
    call MPI_Waitall(count, requests, statuses, ierror)
    do i = 1, count
      call check(received(i) == -i .and. FIELD_AT(statuses, i, MPI_TAG) == i, 'a status of many')
      call check(requests(i) /= MPI_REQUEST_NULL, 'a persistent request stays')
      call MPI_Request_free(requests(i), ierror)
    end do

    call MPI_Irecv(received(1), 1, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_SELF, requests(count), ierror)
    call MPI_Testany(count, requests, index, flag, MPI_STATUS_IGNORE, ierror)
    call check(flag .and. index == count .and. all([(requests(i) == MPI_REQUEST_NULL, i = 1, count)]), 'null requests')
    call MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_SELF, message, MPI_STATUS_IGNORE, ierror)
    call check(message == MPI_MESSAGE_NO_PROC, 'a predefined message')
    call MPI_Mrecv(index, 1, MPI_INTEGER, message, MPI_STATUS_IGNORE, ierror)
    call check(message == MPI_MESSAGE_NULL, 'a received message')
  end subroutine

  subroutine datatypes()
    HANDLE(MPI_Datatype) :: pair, record, parts(2)
    integer(MPI_ADDRESS_KIND) :: offsets(2)
    integer :: lengths(3), bytes
    offsets = [0, 8]
    call MPI_Type_contiguous(2, MPI_INTEGER, pair, ierror)
    call MPI_Type_create_struct(2, [1, 1], offsets, [MPI_DOUBLE_PRECISION, pair], record, ierror)
    call MPI_Type_get_contents(record, 3, 2, 2, lengths, offsets, parts, ierror)
    call MPI_Type_size(parts(2), bytes, ierror)
    call check(parts(1) == MPI_DOUBLE_PRECISION .and. bytes == 8, 'the parts of a structure')
  end subroutine

  subroutine neighbours()
    HANDLE(MPI_Comm) :: ring, graph, one_way
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.true.], .false., ring, ierror)
    call exchange(ring, 2)
    call MPI_Graph_create(MPI_COMM_WORLD, 2, [1, 2], [1, 0], .false., graph, ierror)
    call exchange(graph, 1)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2 * rank, [0, 0], MPI_UNWEIGHTED, 2 - 2 * rank, [1, 1], &
      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., one_way, ierror)
    call exchange(one_way, 2 * rank)
  end subroutine

  subroutine exchange(comm, sources)
    HANDLE(MPI_Comm) :: comm
    integer :: sources, sent(2), received(2)
    integer(MPI_ADDRESS_KIND), parameter :: offsets(2) = [0, 4]
    sent = rank
    received = -1
    call MPI_Neighbor_alltoallw(sent, [1, 4], offsets, [MPI_INTEGER, MPI_BYTE], received, [1, 4], offsets, &
      [MPI_INTEGER, MPI_BYTE], comm, ierror)
    call check(all(received(:sources) == 1 - rank) .and. all(received(sources + 1:) == -1), 'neighbours')
  end subroutine

  subroutine spawn()
    character(len=400) :: commands(3)
    HANDLE(MPI_Comm) :: children
    HANDLE(MPI_Info) :: infos(3)
    integer :: received(3)
    call get_command_argument(0, commands(1))
    commands = commands(1)
    infos = MPI_INFO_NULL
    call MPI_Info_create(infos(3), ierror)
    call MPI_Info_set(infos(3), 'wdir', '/', ierror)
    MPI_ERRCODES_IGNORE = 7
    call MPI_Comm_spawn_multiple(3, commands, MPI_ARGVS_NULL, [1, 1, 1], infos, 0, MPI_COMM_WORLD, children, &
      MPI_ERRCODES_IGNORE, ierror)
    call check(all(MPI_ERRCODES_IGNORE == 7), 'MPI_ERRCODES_IGNORE is not written')
    call MPI_Alltoallw(rank, [0, 0, 0], [0, 0, 0], spread(MPI_INTEGER, 1, 3), received, [1, 1, 1], [0, 4, 8], &
      spread(MPI_INTEGER, 1, 3), children, ierror)
    call check(all(received == [0, 0, 1]), 'each command has its own info')
    call MPI_Comm_disconnect(children, ierror)
  end subroutine

  subroutine child()
    character(len=400) :: folder
    call check(command_argument_count() == 0, 'MPI_ARGVS_NULL')
    call getcwd(folder)
    call MPI_Alltoallw(merge(1, 0, folder == '/'), [1, 1], [0, 0], spread(MPI_INTEGER, 1, 2), rank, [0, 0], [0, 0], &
      spread(MPI_INTEGER, 1, 2), parent, ierror)
    call MPI_Comm_disconnect(parent, ierror)
    call MPI_Finalize(ierror)
  end subroutine
end program
