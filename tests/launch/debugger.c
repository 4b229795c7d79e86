/* usage: debugger PID LIBRARY
 * The least that a debugger does: it finds MPIR_dll_name in a rank that has LIBRARY loaded, loads what that names, and
 * prints each communicator through the message-queue interface. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct communicator { unsigned long id; long rank, size; char name[64]; };
struct operation {
    int status;
    long rank, world_rank;
    int any_tag;
    long tag, bytes;
    int system_buffer;
    unsigned long buffer;
    long actual[4];
    char text[5][64];
};

static int memory;
static unsigned long base;
static void *symbols, *queues, *image, *process;

static void put_info(void **holder, void *info) { *holder = info; }
static void *get_info(void **holder) { return *holder; }
static void *get_image(void *of) { return (void)of, &image; }

static int find_symbol(void *in, const char *name, unsigned long *address) {
    Dl_info found;
    void *ours = dlsym(symbols, name);
    if (!in || !ours || !dladdr(ours, &found)) return 1;
    *address = base + ((char *)ours - (char *)found.dli_fbase);
    return 0;
}

static int fetch(void *from, unsigned long address, int bytes, void *into) {
    return !from || pread(memory, into, bytes, address) != bytes;
}

#define MQS(name, ...) ((int (*)())dlsym(queues, "mqs_" #name))(__VA_ARGS__)

static void print_communicator(void) {
    struct communicator comm;
    struct operation it;
    int members[64], calls, active;
    assert(!MQS(get_communicator, &process, &comm) && !MQS(get_comm_group, &process, members));
    assert((long)comm.id >= 0);
    printf("%s: rank %ld of", comm.name, comm.rank);
    for (int rank = 0; rank < comm.size; rank++) printf(" %d", members[rank]);
    puts("");
    for (int kind = 0; kind < 14; kind++) {
        assert(!MQS(get_comm_coll_state, &process, kind, &calls, &active));
        if (calls) printf("collective %d: %d calls%s\n", kind, calls, active ? ", active" : "");
    }
    assert(MQS(get_comm_coll_state, &process, 99, &calls, &active) == 1);
    for (int queue = 0; queue < 3; queue++) {
        assert(!MQS(setup_operation_iterator, &process, queue));
        while (!MQS(next_operation, &process, &it)) {
            printf("%s: rank %ld (world %ld), ", (char *[]){"send", "receive", "unexpected"}[queue], it.rank, it.world_rank);
            it.any_tag ? printf("any tag") : printf("tag %ld", it.tag);
            printf(", %ld bytes\n", it.bytes);
        }
    }
}

int main(int argc, char **argv) {
    void *basic[] = {malloc, free, puts, NULL, put_info, get_info, put_info, get_info};
    void *of_image[] = {NULL, NULL, find_symbol, NULL, NULL, NULL}, *of_process[] = {NULL, get_image, fetch, NULL};
    char text[4096], *message;
    unsigned long name;
    assert(argc == 3 && (symbols = dlopen(argv[2], RTLD_NOW)));
    sprintf(text, "/proc/%s/mem", argv[1]);
    assert((memory = open(text, O_RDONLY)) >= 0);
    sprintf(text, "/proc/%s/maps", argv[1]);
    for (FILE *maps = fopen(text, "r"); !base && fgets(text, sizeof text, maps);)
        if (strstr(text, argv[2])) base = strtoul(text, NULL, 16);

    assert(!find_symbol(&image, "MPIR_dll_name", &name) && !fetch(&process, name, sizeof text, text));
    assert((queues = dlopen(text, RTLD_NOW)));
    assert(MQS(version_compatibility) == 2 && MQS(dll_taddr_width) == sizeof name);
    MQS(setup_basic_callbacks, basic);
    assert(!MQS(setup_image, &image, of_image) && !MQS(image_has_queues, &image, &message));
    assert(!MQS(setup_process, &process, of_process) && !MQS(process_has_queues, &process, &message));
    assert(!MQS(update_communicator_list, &process) && !MQS(setup_communicator_iterator, &process));
    do print_communicator();
    while (!MQS(next_communicator, &process));
    MQS(destroy_process_info, process);
    MQS(destroy_image_info, image);
    return 0;
}
