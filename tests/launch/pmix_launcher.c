/* pmix_launcher RANKS COMMAND...: starts a job on this host under libpmix's server. Like Slurm, it keeps no names. */
#include <pmix.h>
#include <pmix_server.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call) must(call, #call)

enum { MOST_RANKS = 16 };

static void must(pmix_status_t status, const char *call) {
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
    fprintf(stderr, "%s: %s\n", call, PMIx_Error_string(status));
    exit(125);
}

int main(int argc, char **argv) {
    extern char **environ;
    uint32_t size = argc > 2 ? atoi(argv[1]) : 0;
    if (size < 1 || size > MOST_RANKS) return 2;
    char host[256] = "", ranks[4 * MOST_RANKS] = "0", *nodes, *placement;
    gethostname(host, sizeof host - 1);
    for (uint32_t rank = 1; rank < size; rank++) sprintf(ranks + strlen(ranks), ",%u", rank);

    static pmix_server_module_t services;
    static pmix_info_t folder, job[3];
    static const pmix_nspace_t name = "job";
    PMIx_Info_load(&folder, PMIX_SERVER_TMPDIR, getcwd(NULL, 0), PMIX_STRING);
    MUST(PMIx_server_init(&services, &folder, 1));
    MUST(PMIx_generate_regex(host, &nodes));
    MUST(PMIx_generate_ppn(ranks, &placement));
    PMIx_Info_load(&job[0], PMIX_JOB_SIZE, &size, PMIX_UINT32);
    PMIx_Info_load(&job[1], PMIX_NODE_MAP, nodes, PMIX_REGEX);
    PMIx_Info_load(&job[2], PMIX_PROC_MAP, placement, PMIX_REGEX);
    MUST(PMIx_server_register_nspace(name, size, job, 3, NULL, NULL));

    pid_t running[MOST_RANKS];
    for (uint32_t rank = 0; rank < size; rank++) {
        pmix_proc_t process = {"job", rank};
        char **variables = pmix_argv_copy(environ);
        MUST(PMIx_server_register_client(&process, getuid(), getgid(), NULL, NULL, NULL));
        MUST(PMIx_server_setup_fork(&process, &variables));
        if (!(running[rank] = fork())) execve(argv[2], argv + 2, variables), _exit(127);
    }
    /* The first failure ends the other ranks. */
    int status, has_failed = 0;
    for (pid_t ended; (ended = wait(&status)) > 0; has_failed |= status != 0)
        for (uint32_t rank = 0; rank < size; rank++) {
            if (running[rank] == ended) running[rank] = 0;
            if (status && running[rank] > 0) kill(running[rank], SIGKILL);
        }
    MUST(PMIx_server_finalize());
    return has_failed;
}
