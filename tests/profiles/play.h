/* What the pass-through libraries share: their knobs, their faults and their complaints. mod.rs lists the knobs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The real library's function of this name. REAL_LIBRARY comes from the command line. */
#define REAL(name) \
    ({ \
        static __typeof__(name) *found; \
        found ? found : (found = dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), #name)); \
    })

/* Ends the process, which has done what the real device would not bear. */
__attribute__((noreturn, format(printf, 1, 2))) static void misuse(const char *format, ...) {
    char line[400];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    fprintf(stderr, "played device: misuse: %s\n", line);
    abort();
}

static const char *knob(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static inline long number_knob(const char *name, long otherwise) {
    return *knob(name) ? strtol(knob(name), NULL, 0) : otherwise;
}

/* Returns what follows `name:` in a knob's list, or null. */
static const char *entry(const char *list, const char *name) {
    for (const char *at = knob(list); at && *at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        if (!strncmp(at, name, strlen(name)) && at[strlen(name)] == ':') return at + strlen(name) + 1;
    }
    return NULL;
}

/* One place that can be told to fail or to be slow. */
struct site {
    pthread_mutex_t lock;
    atomic_bool is_read;
    long first, last, code, milliseconds;
    atomic_long passes;
};

static void read_site(struct site *site, const char *name) {
    pthread_mutex_lock(&site->lock);
    const char *failure = entry("PLAY_FAIL", name), *delay = entry("PLAY_DELAY", name);
    if (failure && !site->is_read) {
        char *rest;
        site->first = site->last = strtol(failure, &rest, 10);
        if (*rest == '+') site->last = __LONG_MAX__, rest++;
        else if (*rest == '-') site->last = strtol(rest + 1, &rest, 10);
        site->code = *rest == ':' ? strtol(rest + 1, NULL, 10) : 0;
    }
    site->milliseconds = delay ? atol(delay) : 0;
    site->is_read = true;
    pthread_mutex_unlock(&site->lock);
}

static int pass_site(struct site *site, const char *name, int usual_code) {
    if (!site->is_read) read_site(site, name);
    if (site->milliseconds) usleep(1000 * site->milliseconds);
    long pass = ++site->passes;
    if (pass < site->first || pass > site->last) return 0;
    if (pass == site->first) fprintf(stderr, "played device: %s fails\n", name);
    return site->code ? site->code : usual_code;
}

/* Counts a pass through the place `name`, and returns its code if this pass is to fail. */
#define FAULT(name, usual_code) \
    ({ \
        static struct site site = {PTHREAD_MUTEX_INITIALIZER}; \
        pass_site(&site, name, usual_code); \
    })
