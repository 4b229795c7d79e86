/* Plain verbs, with nothing of Weft: numbered sends of one length from device end0 to end1, each checked.
 * usage: resend BYTES SECONDS
 *
 * It shows why Weft keeps Soft-RoCE's sends and writes within one MTU. With 5% loss and a busy host, three copies of
 * `resend 8192 60` at once soon fail. Linux 6.1's rxe_completer can take the acknowledgement of a message's last
 * packet while rxe_requester is still repeating its first ones, and then does not complete it. If a retry follows,
 * req_retry finds nothing left of that message and sends an empty one, which shifts the numbers of all later packets.
 * A message of one packet is never half sent. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SENDS = 8, RECEIVES = 64, ROOM = 16384, IPV4_GID = 1 };

struct end {
    struct ibv_cq *queue;
    struct ibv_qp *pair;
    struct ibv_mr *memory;
    union ibv_gid gid;
};

static long sent, completed, received;

static void require(int holds, const char *what) {
    if (holds) return;
    printf("after %ld messages: %s\n", received, what);
    exit(1);
}

static struct end open_end(const char *name) {
    struct ibv_device **device = ibv_get_device_list(NULL);
    while (*device && strcmp(ibv_get_device_name(*device), name)) device++;
    require(*device != NULL, "no such device");
    struct ibv_context *context = ibv_open_device(*device);
    struct ibv_pd *domain = ibv_alloc_pd(context);
    struct end end = {.queue = ibv_create_cq(context, RECEIVES, NULL, NULL, 0)};
    end.memory = ibv_reg_mr(domain, calloc(RECEIVES, ROOM), RECEIVES * ROOM, IBV_ACCESS_LOCAL_WRITE);
    end.pair = ibv_create_qp(domain, &(struct ibv_qp_init_attr){.send_cq = end.queue, .recv_cq = end.queue,
                                     .cap = {SENDS, RECEIVES, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1});
    require(end.memory && end.pair && !ibv_query_gid(context, 1, IPV4_GID, &end.gid), "cannot open a device");
    return end;
}

static void join(struct end *end, struct end *other) {
    struct ibv_qp_attr values = {
        .port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = other->pair->qp_num, .min_rnr_timer = 12,
        .ah_attr = {.grh = {.dgid = other->gid, .sgid_index = IPV4_GID, .hop_limit = 64}, .is_global = 1, .port_num = 1},
        .timeout = 10, .retry_cnt = 7, .rnr_retry = 7};
    const int masks[] = {
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC};
    for (int step = 0; step < 3; step++) {
        values.qp_state = IBV_QPS_INIT + step;
        /* The search for the other end's Ethernet address can be lost too. */
        for (int tries = 1, error; (error = ibv_modify_qp(end->pair, &values, IBV_QP_STATE | masks[step])); tries++)
            require(tries < 10, strerror(error));
    }
}

static char *buffer(struct end *end, long number) { return (char *)end->memory->addr + number % RECEIVES * ROOM; }

static void post_receive(struct end *end, long number) {
    struct ibv_sge room = {(uintptr_t)buffer(end, number), ROOM, end->memory->lkey};
    struct ibv_recv_wr request = {.sg_list = &room, .num_sge = 1}, *refused;
    require(!ibv_post_recv(end->pair, &request, &refused), "cannot post a receive");
}

static void post_send(struct end *end, long number, int bytes) {
    struct ibv_sge data = {(uintptr_t)memset(buffer(end, number), (char)number, bytes), bytes, end->memory->lkey};
    struct ibv_send_wr request = {.sg_list = &data, .num_sge = 1, .opcode = IBV_WR_SEND}, *refused;
    require(!ibv_post_send(end->pair, &request, &refused), "cannot post a send");
}

static int has_completion(struct end *end, struct ibv_wc *completion) {
    if (ibv_poll_cq(end->queue, 1, completion) < 1) return 0;
    require(completion->status == IBV_WC_SUCCESS, ibv_wc_status_str(completion->status));
    return 1;
}

int main(int argc, char **argv) {
    require(argc == 3 && atoi(argv[1]) > 0 && atoi(argv[1]) <= ROOM, "usage: resend BYTES SECONDS");
    int bytes = atoi(argv[1]);
    struct end from = open_end("end0"), to = open_end("end1");
    join(&from, &to);
    join(&to, &from);
    for (int number = 0; number < RECEIVES; number++) post_receive(&to, number);

    for (time_t until = time(NULL) + atoi(argv[2]), heard = time(NULL); time(NULL) < until;) {
        struct ibv_wc completion;
        if (sent < completed + SENDS && sent < received + RECEIVES / 2) post_send(&from, sent++, bytes);
        completed += has_completion(&from, &completion);
        require(time(NULL) < heard + 10, "nothing arrives any more");
        if (!has_completion(&to, &completion)) continue;
        char complaint[64], *data = buffer(&to, received);
        sprintf(complaint, "a message of %u bytes arrived", completion.byte_len);
        require(completion.byte_len == (unsigned)bytes, complaint);
        require(data[0] == (char)received && !memcmp(data, data + 1, bytes - 1), "wrong data");
        post_receive(&to, received++);
        heard = time(NULL);
    }
    printf("passed: %ld messages\n", received);
    return 0;
}
