/* One thread aborts while a second reads a stream, and the main one returns once the exit handlers have begun. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t is_reading, has_handler_begun;

static void *read_for_ever(void *stream) {
    flockfile(stream);
    sem_post(&is_reading);
    fgetc(stream);
    return NULL;
}

static void *abort_job(void *unused) {
    MPI_Abort(MPI_COMM_WORLD, 4);
    return unused;
}

static void let_main_return(void) {
    sem_post(&has_handler_begun);
    pause();
}

int main(void) {
    int provided, ends[2];
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    if (sem_init(&is_reading, 0, 0) || sem_init(&has_handler_begun, 0, 0) || pipe(ends)) return 1;
    pthread_create(&thread, NULL, read_for_ever, fdopen(ends[0], "r"));
    sem_wait(&is_reading);
    atexit(let_main_return);
    puts("no mesh");
    pthread_create(&thread, NULL, abort_job, NULL);
    sem_wait(&has_handler_begun);
    return 0;
}
