/* What the driver of bench/objects shares with the tables of kinds. */
#include <mpi.h>

/* The largest number of objects that a kind may ask for. */
enum { MOST = 10000 };

/* One kind of object in one way of use. The three steps take the number of an object, and any step may be absent. */
struct kind {
    const char *name;
    void (*create)(int), (*use)(int), (*destroy)(int);
    /* These two are not counted, and may block. */
    void (*before)(void), (*after)(void);
    /* N, where it is not a tenth of MOST. */
    int fewer;
    /* Whether the kind needs two ranks, which then take turns. */
    int pair;
    /* Whether the objects are also left idle beside messages, and whether the order of their use is fixed. */
    int idle, ordered;
};

/* Each table ends with a row that has no name. */
extern const struct kind handles[], messages[];

/* `count` is the number of objects in this run. */
extern int rank, count;
extern MPI_Request requests[MOST];
extern MPI_Comm comms[MOST];

/* Completes a request without spinning: the other rank has a turn after each failed test. */
void finish(MPI_Request *request);
/* Ends the run if a call gave the wrong answer. */
void require(int holds);
/* A name for object `i`, valid until the next call. */
const char *name_of(int i);

#define STEP(name, ...) static void name(int i) { int flag; (void)i, (void)flag; __VA_ARGS__; }
#define ONCE(name, ...) static void name(void) { __VA_ARGS__; }
