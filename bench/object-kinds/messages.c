/* The kinds of message and request. Where there are two ranks, rank 0 sends to rank 1. */
#include <stddef.h>

#include "kinds.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

/* A long message is above the eager limit of shared memory. */
enum { LONG = 20 << 10 };
static int out[MOST], in[MOST];
static char long_out[LONG], long_in[LONG], space[MOST * (sizeof(int) + MPI_BSEND_OVERHEAD)];
static MPI_Request receives[MOST];

STEP(complete, finish(&requests[i]))
STEP(release, MPI_Request_free(&requests[i]))
STEP(duplicate, MPI_Comm_dup(WORLD, &comms[i]))
ONCE(make_comms, for (int i = 0; i < count; i++) duplicate(i))
ONCE(free_comms, for (int i = 0; i < count; i++) MPI_Comm_free(&comms[i]))

STEP(post, MPI_Irecv(&in[i], 1, MPI_INT, 0, i, WORLD, &requests[i]))
STEP(post_any_source, MPI_Irecv(&in[i], 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, &requests[i]))
STEP(post_any_tag, MPI_Irecv(&in[i], 1, MPI_INT, 0, MPI_ANY_TAG, comms[i], &requests[i]))
STEP(post_one_tag, MPI_Irecv(&in[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]))
STEP(send, MPI_Send(&i, 1, MPI_INT, 0, i, WORLD))
STEP(send_on_own, MPI_Send(&i, 1, MPI_INT, 0, i, comms[i]))
STEP(cancel, MPI_Cancel(&requests[i]))
STEP(convert, require(MPI_Request_f2c(MPI_Request_c2f(requests[i])) == requests[i]); cancel(i))

static MPI_Message matched[MOST];
STEP(send_early, MPI_Isend(&out[i], 1, MPI_INT, 0, i, WORLD, &requests[i]))
STEP(send_early_on_own, MPI_Isend(&out[i], 1, MPI_INT, 0, i, comms[i], &requests[i]))
STEP(probe, MPI_Probe(0, i, WORLD, IGNORE))
STEP(probe_any_source, MPI_Probe(MPI_ANY_SOURCE, i, WORLD, IGNORE))
STEP(probe_any_tag, MPI_Probe(0, MPI_ANY_TAG, comms[i], IGNORE))
STEP(match, MPI_Mprobe(0, i, WORLD, &matched[i], IGNORE))
STEP(take, MPI_Recv(&in[i], 1, MPI_INT, 0, i, WORLD, IGNORE); complete(i))
STEP(take_any_source, MPI_Recv(&in[i], 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, IGNORE); complete(i))
STEP(take_any_tag, MPI_Recv(&in[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], IGNORE); complete(i))
STEP(take_matched, MPI_Mrecv(&in[i], 1, MPI_INT, &matched[i], IGNORE); complete(i))
STEP(send_and_match, send_early(i); match(i))

STEP(eager, if (rank == 0) MPI_Isend(&out[i], 1, MPI_INT, 1, i, WORLD, &requests[i]))
STEP(synchronous, if (rank == 0) MPI_Issend(&out[i], 1, MPI_INT, 1, i, WORLD, &requests[i]))
STEP(lengthy, if (rank == 0) MPI_Isend(long_out, LONG, MPI_BYTE, 1, i, WORLD, &requests[i]))
STEP(freed, synchronous(i); if (rank == 0) release(i))
STEP(buffered, if (rank == 0) MPI_Bsend(&i, 1, MPI_INT, 1, i, WORLD))
STEP(buffered_long, if (rank == 0) MPI_Bsend(long_out, LONG, MPI_BYTE, 1, i, WORLD))
STEP(flushed, buffered_long(i); if (rank == 0) MPI_Buffer_iflush(&requests[i]))
STEP(receive, if (rank == 1) post(i))
STEP(receive_long, if (rank == 1) MPI_Irecv(long_in, LONG, MPI_BYTE, 0, i, WORLD, &requests[i]), complete(i))
STEP(complete_receive, if (rank == 1) complete(i))
STEP(post_freed, post(i); release(i))
/* Nothing waits for a freed receive, so without this its message might arrive after the count has ended. */
STEP(make_progress, int found; MPI_Iprobe(0, count + i, WORLD, &found, IGNORE))
ONCE(attach, MPI_Buffer_attach(space, sizeof space))
ONCE(attach_automatic, MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0))
ONCE(detach, void *address; int bytes; MPI_Buffer_detach(&address, &bytes))

STEP(persistent, MPI_Send_init(&out[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
     MPI_Recv_init(&in[i], 1, MPI_INT, 0, i, WORLD, &receives[i]))
STEP(start_both, MPI_Start(&receives[i]); MPI_Start(&requests[i]))
STEP(end_both, complete(i); finish(&receives[i]); release(i); MPI_Request_free(&receives[i]))
STEP(partitioned, MPI_Psend_init(&out[i], 1, 1, MPI_INT, 0, i, WORLD, MPI_INFO_NULL, &requests[i]);
     MPI_Precv_init(&in[i], 1, 1, MPI_INT, 0, i, WORLD, MPI_INFO_NULL, &receives[i]); start_both(i))
STEP(ready, MPI_Pready(0, requests[i]))
STEP(partitions, if (i > 0) return; MPI_Psend_init(out, count, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[0]);
     MPI_Precv_init(in, count, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &receives[0]); start_both(0))
STEP(partition_ready, MPI_Pready(i, requests[0]); MPI_Parrived(receives[0], i, &flag))
STEP(partitions_end, if (i == 0) end_both(0))

static int query(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int forget(void *state) { return MPI_SUCCESS; }
static int stop(void *state, int done) { return MPI_SUCCESS; }
STEP(generalized, MPI_Grequest_start(query, forget, stop, NULL, &requests[i]))
STEP(generalized_done, MPI_Grequest_complete(requests[i]))

STEP(collective, MPI_Iallreduce(&out[i], &in[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]))
STEP(collective_on_own, MPI_Iallreduce(&out[i], &in[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[i]))
STEP(planned, MPI_Allreduce_init(&out[i], &in[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]))
STEP(planned_on_own, MPI_Allreduce_init(&out[i], &in[i], 1, MPI_INT, MPI_SUM, comms[i], MPI_INFO_NULL, &requests[i]))
STEP(start, MPI_Start(&requests[i]))
STEP(end, complete(i); release(i))

/* One call takes the whole array, which it may read. */
STEP(wait_all, if (i == 0) MPI_Waitall(count, requests, MPI_STATUSES_IGNORE))
STEP(test_all, for (flag = 0; i == 0 && !flag;) MPI_Testall(count, requests, &flag, MPI_STATUSES_IGNORE))
STEP(wait_some, for (flag = 0; i == 0 && flag != MPI_UNDEFINED;) MPI_Waitsome(count, requests, &flag, out, MPI_STATUSES_IGNORE))

const struct kind messages[] = {
    {"posted", post, send, complete, .idle = 1},
    {"posted-any-source", post_any_source, send, complete, .idle = 1},
    {"posted-any-tag", post_any_tag, send_on_own, complete, make_comms, free_comms, .idle = 1},
    {"posted-cancelled", post, cancel, complete},
    {"posted-alike-cancelled", post_one_tag, cancel, complete, .idle = 1},
    {"posted-freed", post_freed, send, make_progress, .idle = 1},
    {"unexpected", send_early, probe, take, .idle = 1},
    {"unexpected-any-source", send_early, probe_any_source, take_any_source},
    {"unexpected-any-tag", send_early_on_own, probe_any_tag, take_any_tag, make_comms, free_comms},
    {"matched-probe", send_early, match, take_matched},
    {"matched-message", send_and_match, NULL, take_matched, .idle = 1, .ordered = 1},
    {"send-eager", eager, receive, complete, .pair = 1, .idle = 1},
    {"send-synchronous", synchronous, receive, complete, .pair = 1, .idle = 1},
    {"send-long", lengthy, receive_long, complete, .fewer = 300, .pair = 1, .idle = 1},
    {"send-freed", freed, receive, complete_receive, .pair = 1, .idle = 1},
    {"send-buffered", buffered, receive, complete_receive, attach, detach, .pair = 1, .idle = 1},
    {"send-buffered-long", buffered_long, receive_long, NULL, attach_automatic, detach, .fewer = 300, .pair = 1, .idle = 1},
    {"buffer-flush", flushed, receive_long, complete, attach_automatic, detach, .fewer = 300, .pair = 1, .idle = 1},
    {"persistent", persistent, start_both, end_both, .idle = 1},
    {"partitioned", partitioned, ready, end_both, .fewer = 300, .idle = 1},
    {"partitions", partitions, partition_ready, partitions_end, .idle = 1},
    {"generalized", generalized, generalized_done, complete, .idle = 1},
    {"collective", collective, NULL, complete, .fewer = 300, .pair = 1, .idle = 1},
    {"collective-comms", collective_on_own, NULL, complete, make_comms, free_comms, .fewer = 300, .pair = 1, .idle = 1},
    {"persistent-collective", planned, start, end, .fewer = 300, .pair = 1, .idle = 1},
    {"persistent-collective-comms", planned_on_own, start, end, make_comms, free_comms, .fewer = 300, .pair = 1},
    {"waitall", post, send, wait_all},
    {"testall", post, send, test_all, .ordered = 1},
    {"waitsome", post, send, wait_some, .ordered = 1},
    {"fortran-request", post, convert, complete},
    {NULL},
};
