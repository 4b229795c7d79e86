/* libmpi_cxx.so.40. Open MPI 4's MPI:: classes are inline in its mpi.h, so every C++ file that includes it holds their
   code and tables, and binds the few members here, whether it uses the classes or not.

   It is C under C++'s mangled names, so that it needs no C++ compiler or library. Attribute keys, error handlers,
   exceptions and data representations are left out: a program that uses one misses a symbol, and keeps its own MPI. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Every class has this layout. */
#define CLASS(handle_type) struct { const void *const *table; handle_type handle; }
typedef CLASS(void *) Object;
typedef CLASS(MPI_Datatype) Datatype;

static void lacks_table(void) {
    fputs("weft: a virtual member of a constant of MPI:: was called, but that class's table is hidden, or is in "
          "a plugin that came later; set WEFT_PROGRAM_MPI=own\n", stderr);
    abort();
}

/* An object points past the first two words of its table. */
static const void *const *entries(const void *const *table) {
    static void (*refusals[128])(void);
    if (table) return table + 2;
    for (int index = 0; index < 128; index++) refusals[index] = lacks_table;
    return (const void *const *)refusals + 2;
}

/* The tables are the program's own. */
#define TABLE(name) extern const void *const name[] __attribute__((weak));
#define DEFINE(name, table, value) TABLE(table) Object name;
#define FILL(name, its_table, value) name.table = entries(its_table), name.handle = value;
#include "constants.h"
CONSTANTS(DEFINE)
TABLE(_ZTVN3MPI4CommE)
TABLE(_ZTVN3MPI6StatusE)

__attribute__((constructor)) static void fill_constants(void) { CONSTANTS(FILL) }

void *_ZN3MPI6BOTTOME = MPI_BOTTOM;
void *_ZN3MPI8IN_PLACEE = MPI_IN_PLACE;
void *_ZN3MPI9ARGV_NULLE = MPI_ARGV_NULL;
void *_ZN3MPI10ARGVS_NULLE = MPI_ARGVS_NULL;

/* MPI::InitializeIntercepts prepares the error handler that throws, which is left out. */
void _ZN3MPI20InitializeInterceptsEv(void) {}

/* MPI::Comm::Comm. The class is abstract, so only its constructors for a base are called. */
void _ZN3MPI4CommC2ERKNS_9Comm_NullE(Object *self, const Object *other) {
    self->table = entries(_ZTVN3MPI4CommE);
    self->handle = other->handle;
}
void _ZN3MPI4CommC2Ev(Object *self) { _ZN3MPI4CommC2ERKNS_9Comm_NullE(self, &_ZN3MPI9COMM_NULLE); }

void _ZN3MPI8Datatype4FreeEv(Datatype *self) { MPI_Type_free(&self->handle); }
void _ZN3MPI3Win4FreeEv(void *self) { MPI_Win_free((MPI_Win *)&((Object *)self)->handle); }
void _ZN3MPI4File5CloseEv(void *self) { MPI_File_close((MPI_File *)&((Object *)self)->handle); }

typedef void Operation(const void *in, void *inout, int count, const Datatype *datatype);

void ompi_mpi_cxx_op_intercept(void *in, void *inout, int *count, MPI_Datatype *datatype, Operation *operation) {
    Datatype object = {_ZN3MPI13DATATYPE_NULLE.table, *datatype};
    operation(in, inout, *count, &object);
}

typedef CLASS(MPI_Status) Status;

/* What MPI::Grequest::Start allocates. */
struct request {
    void *state;
    int (*query)(void *state, Status *status);
    int (*release)(void *state);
    int (*cancel)(void *state, _Bool is_complete);
};

int ompi_mpi_cxx_grequest_query_fn_intercept(struct request *request, MPI_Status *status) {
    Status object = {entries(_ZTVN3MPI6StatusE), *status};
    int code = request->query(request->state, &object);
    *status = object.handle;
    return code;
}

/* C++'s operator delete, which the program has. */
extern void _ZdlPv(void *) __attribute__((weak));

int ompi_mpi_cxx_grequest_free_fn_intercept(struct request *request) {
    int code = request->release(request->state);
    if (_ZdlPv) _ZdlPv(request);
    return code;
}

int ompi_mpi_cxx_grequest_cancel_fn_intercept(struct request *request, int is_complete) {
    return request->cancel(request->state, is_complete != 0);
}
