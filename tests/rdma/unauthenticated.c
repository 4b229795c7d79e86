/* Sends nonsense to a rank of a test's own job.
 * usage: unauthenticated rdma-cm ADDRESS PORT | unauthenticated datagrams QUEUE_PAIR */
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) ((call) ? (void)0 : (perror(#call), exit(1)))

/* Zeros name rank 0, and ones an answer from it. */
static const int FILLERS[] = {0, 1, 0xff};
static char bytes[1024];

static void call(const char *host, const char *port, int length) {
    struct addrinfo *address;
    struct rdma_cm_id *id;
    struct ibv_qp_init_attr shape = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    MUST(!getaddrinfo(host, port, NULL, &address));
    MUST(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
    MUST(!rdma_resolve_addr(id, NULL, address->ai_addr, 5000) && !rdma_resolve_route(id, 5000));
    MUST(!rdma_create_qp(id, NULL, &shape));
    MUST(rdma_connect(id, &(struct rdma_conn_param){.private_data = bytes, .private_data_len = length}));
    MUST(id->event && id->event->event == RDMA_CM_EVENT_REJECTED);
}

/* To a queue pair of rxe0 on this host, with the queue key that Weft uses. */
static void send_datagram(unsigned to, unsigned length) {
    struct ibv_device **device = ibv_get_device_list(NULL);
    while (strcmp((*device)->name, "rxe0")) device++;
    struct ibv_context *context = ibv_open_device(*device);
    struct ibv_pd *domain = ibv_alloc_pd(context);
    struct ibv_cq *queue = ibv_create_cq(context, 2, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {.send_cq = queue, .recv_cq = queue, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};
    struct ibv_qp *pair = ibv_create_qp(domain, &shape);
    int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    for (int step = 0; step < 3; step++) {
        struct ibv_qp_attr values = {.qp_state = IBV_QPS_INIT + step, .port_num = 1};
        MUST(!ibv_modify_qp(pair, &values, IBV_QP_STATE | masks[step]));
    }
    struct ibv_ah_attr path = {.grh = {.sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    MUST(!ibv_query_gid(context, 1, 1, &path.grh.dgid));
    struct ibv_sge part = {(uintptr_t)bytes, length, ibv_reg_mr(domain, bytes, sizeof bytes, 0)->lkey};
    struct ibv_send_wr *refused, request = {.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.ud = {ibv_create_ah(domain, &path), to, 0x77656674}};
    struct ibv_wc completion;
    MUST(!ibv_post_send(pair, &request, &refused));
    while (!ibv_poll_cq(queue, 1, &completion)) {}
    MUST(completion.status == IBV_WC_SUCCESS);
}

int main(int argc, char **argv) {
    for (int filler = 0; filler < 3; filler++) {
        memset(bytes, FILLERS[filler], sizeof bytes);
        for (int is_long = 0; is_long < 2; is_long++) {
            if (argc == 4) call(argv[2], argv[3], is_long ? 56 : 3);
            else send_datagram(atoi(argv[2]), is_long ? sizeof bytes : 3);
        }
    }
}
