/* The thread pool. A job is a number of parts, which the caller and the helper threads claim one at a time.
 *
 * The caller never waits for a helper to wake, so a busy or sleeping processor costs only the help that it
 * would have given. Helpers spin briefly after a job, and then sleep on a condition variable.
 */
#define _POSIX_C_SOURCE 200809L
#include "runtime.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* A helper stays awake this long after a job, which bridges the gap between the calls of a Python loop. */
enum { AWAKE_NANOSECONDS = 200000, SPINS = 256 };

#if defined(__x86_64__)
#define RELAX() __asm__ volatile("pause")
#elif defined(__aarch64__)
#define RELAX() __asm__ volatile("yield")
#else
#define RELAX() (void)0
#endif

/* The job is written before `unclaimed` is raised, and is read only by a thread that has claimed a part. The
 * counters that different threads write lie in separate cache lines.
 */
typedef struct {
    _Alignas(64) atomic_llong unclaimed;
    atomic_llong threads;
    void (*work)(void *, int64_t);
    void *job;
    int64_t parts;
    _Alignas(64) atomic_llong unfinished;
    _Alignas(64) atomic_int is_taken, sleepers;
    int64_t helpers;
    pthread_mutex_t lock;
    pthread_cond_t alarm;
} pool_state;

#define EMPTY_POOL {.lock = PTHREAD_MUTEX_INITIALIZER, .alarm = PTHREAD_COND_INITIALIZER}
static pool_state pool = EMPTY_POOL;

/* A forked child has none of the helpers, and starts its own. */
static void forget_helpers(void) { pool = (pool_state)EMPTY_POOL; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_helpers); }

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int has_work_for(int64_t thread) { return pool.unclaimed > 0 && thread < pool.threads; }

/* Claims and runs parts until none is left. The caller is thread 0. */
static void take_parts(int64_t thread) {
    for (long long left; (left = pool.unclaimed) > 0 && thread < pool.threads;) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) continue;
        pool.work(pool.job, pool.parts - left);
        pool.unfinished--;
    }
}

/* Spins until there is work, or else sleeps until it is woken. */
static void wait_for_work(int64_t thread) {
    for (int64_t start = now(); now() - start < AWAKE_NANOSECONDS; sched_yield()) {
        for (int spin = 0; spin < SPINS; spin++) {
            if (has_work_for(thread)) return;
            RELAX();
        }
    }
    /* A helper that wakes too late for a job goes back to spinning, since the next job is likely near. */
    pthread_mutex_lock(&pool.lock);
    pool.sleepers++;
    if (!has_work_for(thread)) pthread_cond_wait(&pool.alarm, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

static void *help(void *thread) {
    for (;;) {
        take_parts((intptr_t)thread);
        wait_for_work((intptr_t)thread);
    }
    return NULL;
}

/* Starts helpers until there are `count`. They block all signals, which are left to the program's own
 * threads. If a helper cannot start, the others do its share.
 */
static void start_helpers(int64_t count) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t thread; pool.helpers < count; pool.helpers++) {
        if (pthread_create(&thread, NULL, help, (void *)(intptr_t)(pool.helpers + 1))) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void wake_helpers(void) {
    pthread_mutex_lock(&pool.lock);
    pool.sleepers = 0;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.alarm);
}

void run_in_pool(void (*work)(void *, int64_t), void *job, int64_t parts, int64_t threads) {
    threads = least(threads, parts);
    /* While another caller has the pool, this one works alone. */
    if (threads < 2 || atomic_exchange(&pool.is_taken, 1)) {
        for (int64_t part = 0; part < parts; part++) work(job, part);
        return;
    }
    if (pool.helpers < threads - 1) start_helpers(threads - 1);
    atomic_store_explicit(&pool.unfinished, parts, memory_order_relaxed);
    atomic_store_explicit(&pool.threads, threads, memory_order_relaxed);
    pool.work = work, pool.job = job, pool.parts = parts;
    /* The first part is the caller's, so that the same data stays in its cache from call to call. */
    pool.unclaimed = parts - 1;
    if (pool.sleepers) wake_helpers();
    work(job, 0);
    pool.unfinished--;
    take_parts(0);
    for (int spin = 1; pool.unfinished; spin++) {
        if (spin % SPINS) RELAX();
        else sched_yield();
    }
    atomic_store_explicit(&pool.is_taken, 0, memory_order_release);
}
