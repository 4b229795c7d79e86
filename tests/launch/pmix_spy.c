/* Stands before the real libpmix, and says on standard error what a rank asks of other ranks. With NO_DIRECT_MODEX, it
 * refuses what a launcher would that fetches nothing from other hosts. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pmix.h>
#include <stdio.h>

#define REAL(function) ((__typeof__(function) *)dlsym(dlopen("libpmix.so.2", RTLD_NOW), #function))

/* The real PMIx_Get calls PMIx_Get_nb, and so finds this file's. */
static _Thread_local int is_in_get;

static void note(const char *what, const pmix_proc_t *process) {
    const char *own = getenv("PMIX_RANK");
    if (process && process->rank <= PMIX_RANK_VALID && process->rank != (pmix_rank_t)atoi(own))
        fprintf(stderr, "%s %s %u\n", own, what, process->rank);
}

pmix_status_t PMIx_Fence_nb(const pmix_proc_t all[], size_t count, const pmix_info_t info[], size_t infos,
                            pmix_op_cbfunc_t when_done, void *data) {
    int collects = infos > 0 && PMIX_CHECK_KEY(&info[0], PMIX_COLLECT_DATA);
    fprintf(stderr, "%s %s\n", getenv("PMIX_RANK"), collects ? "collects" : "fences");
    return REAL(PMIx_Fence_nb)(all, count, info, infos, when_done, data);
}

pmix_status_t PMIx_Get(const pmix_proc_t *process, const char key[], const pmix_info_t info[], size_t infos,
                       pmix_value_t **value) {
    note("reads", process);
    is_in_get = 1;
    pmix_status_t status = REAL(PMIx_Get)(process, key, info, infos, value);
    is_in_get = 0;
    return status;
}

pmix_status_t PMIx_Get_nb(const pmix_proc_t *process, const char key[], const pmix_info_t info[], size_t infos,
                          pmix_value_cbfunc_t when_done, void *data) {
    if (!is_in_get && key && !strncmp(key, "weft.", 5)) {
        if (getenv("NO_DIRECT_MODEX")) return PMIX_ERR_NOT_SUPPORTED;
        note("reads", process);
    }
    return REAL(PMIx_Get_nb)(process, key, info, infos, when_done, data);
}
