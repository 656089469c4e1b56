//! A cancelled thread ends as it would under libc alone, and the round stays under control.

use crate::support::native::{assert_at, library};
use crate::support::{Project, Run};

const ONE_COPY: &str = "--engine explore --threads 1 --runs 1 --rounds 20 --verbose";

const START: &str = r#"#define _GNU_SOURCE 1
#include <assert.h>
#include <pthread.h>
#include <unistd.h>
static pthread_t start(void *(*work)(void *)) { pthread_t thread; pthread_create(&thread, 0, work, 0); return thread; }
static void *join(pthread_t thread) { void *result; assert(!pthread_join(thread, &result)); return result; }
static void stop(pthread_t thread) { assert(!pthread_cancel(thread)); assert(join(thread) == PTHREAD_CANCELED); }
/* Once as the thread starts, and once when it waits. */
static void cancel(void *(*work)(void *)) { stop(start(work)); pthread_t thread = start(work); usleep(20000); stop(thread); }
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
"#;

const SOUND_C: &str = r#"#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <threads.h>
#define CANCELS(name, before, wait) \
    static void *name(void *unused) { for (;;) { wait; } } \
    void test_##name(void) { before; cancel(name); }
static void unlock(void *unused) { assert(!pthread_mutex_unlock(&lock)); }
#define LOCKED(wait) pthread_mutex_lock(&lock); pthread_cleanup_push(unlock, 0); wait; pthread_cleanup_pop(1)
#define AT_ANY_TIME pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0)
static const struct timespec never = {4000000000};
static int ends[2], number;
static sem_t empty;
static pthread_t other;

CANCELS(sleeps, , sleep(1))
CANCELS(sleeps_in_c11, , thrd_sleep(&(struct timespec){1}, 0))
CANCELS(pauses, , pause())
CANCELS(tests, , pthread_testcancel(); usleep(1000))
CANCELS(waits, , LOCKED(pthread_cond_wait(&changed, &lock)))
CANCELS(waits_until, , LOCKED(pthread_cond_timedwait(&changed, &lock, &never)))
CANCELS(takes, sem_init(&empty, 0, 0), sem_wait(&empty))
CANCELS(takes_until, sem_init(&empty, 0, 0), sem_timedwait(&empty, &never))
CANCELS(joins, other = start(pauses), join(other))
CANCELS(reads, pipe(ends), read(ends[0], &number, 1))
CANCELS(receives, socketpair(AF_UNIX, SOCK_STREAM, 0, ends), recv(ends[0], &number, 1, 0))
CANCELS(polls, pipe(ends), poll(&(struct pollfd){ends[0], POLLIN}, 1, -1))
CANCELS(selects_in_its_own_process, , select(0, 0, 0, 0, 0))
CANCELS(awaits_events, ends[0] = epoll_create1(0), epoll_wait(ends[0], &(struct epoll_event){0}, 1, -1))
CANCELS(sleeps_at_any_time, , AT_ANY_TIME; sleep(1))
CANCELS(waits_at_any_time, , LOCKED(AT_ANY_TIME; pthread_cond_wait(&changed, &lock)))
CANCELS(locks_at_any_time, pthread_mutex_lock(&lock), AT_ANY_TIME; pthread_mutex_lock(&lock))

static void *accepts(void *unused) { for (;;) accept(ends[0], 0, 0); }
void test_accepts_in_its_own_process(void) {
    ends[0] = socket(AF_UNIX, SOCK_STREAM, 0);
    assert(!bind(ends[0], &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)) && !listen(ends[0], 1));
    cancel(accepts);
    assert(!(fcntl(ends[0], F_GETFL) & O_NONBLOCK));
}

static void *spins(void *unused) { for (;;) pthread_testcancel(); }
static void *counts(void *unused) { AT_ANY_TIME; for (;;) __atomic_add_fetch(&number, 1, __ATOMIC_RELAXED); }
static void *prints(void *unused) { for (;;) write(1, "", 0), sched_yield(); }
void test_never_blocks(void) { stop(start(spins)); stop(start(counts)); stop(start(prints)); }

static void *finishes_first(void *unused) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, 0);
    assert(!sem_wait(&empty));
    pthread_testcancel();
    number = 1;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, 0);
    assert(syscall(SYS_poll, 0, 0, 1) == 0);
    number = 2;
    pthread_testcancel();
    return 0;
}
void test_disables(void) {
    sem_init(&empty, 0, 0);
    pthread_t thread = start(finishes_first);
    pthread_cancel(thread);
    sem_post(&empty);
    assert(join(thread) == PTHREAD_CANCELED && number == 2);
}

static void *returns(void *unused) { return &number; }
static void *cancels_itself(void *unused) { pthread_cancel(pthread_self()); number = 1; sleep(1); return 0; }
void test_ends_by_itself(void) {
    pthread_t thread = start(returns);
    pthread_cancel(thread);
    assert(join(thread) == &number && join(start(cancels_itself)) == PTHREAD_CANCELED && number == 1);
}

static void linger(void *unused) { usleep(1000); number++; }
static void *lingers(void *unused) { pthread_cleanup_push(linger, 0); pause(); pthread_cleanup_pop(0); return 0; }
void test_cancels_twice(void) {
    pthread_t thread = start(lingers);
    number = 1;
    pthread_cancel(thread);
    stop(thread);
    assert(number == 2);
}

static void *consumes(void *unused) { LOCKED(while (!number) pthread_cond_wait(&changed, &lock); pthread_cond_signal(&changed)); return 0; }
void test_loses_no_signal(void) {
    pthread_t cancelled = start(consumes), kept = start(consumes);
    pthread_cancel(cancelled);
    LOCKED(number = 1; pthread_cond_signal(&changed));
    join(cancelled), join(kept);
}
"#;

const SOUND_CPP: &str = r#"#include <cxxabi.h>
#include <mutex>
static std::mutex held;
static int unwound;
static void *sleeps(void *) {
    try {
        std::lock_guard<std::mutex> guard(held);
        for (;;) sleep(1);
    } catch (abi::__forced_unwind &) {
        unwound++;
        throw;
    }
}
static void *waits(void *) {
    struct Unlock { ~Unlock() { assert(!pthread_mutex_unlock(&lock)); unwound++; } } unlock;
    pthread_mutex_lock(&lock);
    for (;;) pthread_cond_wait(&changed, &lock);
}
static volatile int count;
static void *counts(void *) { pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0); for (;;) count = count + 1, sched_yield(); }
void test_unwinds_from_any_step() { stop(start(counts)); }
void test_unwinds() { cancel(sleeps), cancel(waits); assert(unwound == 4 && held.try_lock()); }
"#;

/// The first line is line 12 of its file.
const WRONG: &str = r#"static int hits;
static void *hit(void *unused) { hits++; return 0; }
static void *idles(void *unused) { for (;;) sleep(1); }
void test_races_afterwards(void) { stop(start(idles)); pthread_t one = start(hit), two = start(hit); join(one), join(two); }
static void *cleans_up(void *unused) { pthread_cleanup_push((void (*)(void *))hit, 0); pause(); pthread_cleanup_pop(0); return 0; }
void test_races_with_the_cleanup(void) { pthread_t thread = start(cleans_up); pthread_cancel(thread); hit(0); join(thread); }
static void *keeps_the_lock(void *unused) { pthread_mutex_lock(&lock); for (;;) pthread_cond_wait(&changed, &lock); }
void test_has_no_cleanup(void) { stop(start(keeps_the_lock)); pthread_mutex_lock(&lock); }
static _Atomic int stage;
static void *has_a_window(void *unused) { pthread_testcancel(); stage = 1; pthread_testcancel(); stage = 2; return 0; }
void test_is_cancelled_halfway(void) { pthread_t thread = start(has_a_window); pthread_cancel(thread); join(thread); assert(stage != 1); }
static void *locks(void *unused) { pthread_mutex_lock(&lock); return 0; }
void test_takes_a_lock_for_a_point(void) { pthread_mutex_lock(&lock); stop(start(locks)); }
"#;

fn run(file: &str, code: &str) -> (Project, Run) {
    let project = library(file, &format!("{START}{code}"), "");
    let run = project.run(ONE_COPY);
    run.never_says("left the scheduler's control");
    (project, run)
}

#[test]
#[ignore = "long"]
fn a_thread_is_cancelled_wherever_it_waits() {
    for (file, code) in [("t.c", SOUND_C), ("t.cc", SOUND_CPP)] {
        let (_, run) = run(file, code);
        for name in run.exits(0).names() {
            assert!(run.judges(name, "pass").test(name)["set_aside"][0].is_null(), "{}", run.printed());
        }
        // The controls have had real threads, and the search has had fibers wherever the test's other calls allow.
        let mut refused = run.stderr.lines().filter(|line| line.contains("its rounds get a process each"));
        assert!(refused.all(|line| line.contains("in_its_own_process")), "{}", run.printed());
    }
}

#[test]
#[ignore = "long"]
fn faults_around_a_cancellation_are_found_and_replay() {
    let (project, run) = run("t.c", WRONG);
    assert_at(run.finding("test_races_afterwards", "data-race"), "t.c", 13);
    assert_at(run.finding("test_races_with_the_cleanup", "data-race"), "t.c", 13);
    run.finding("test_has_no_cleanup", "deadlock");
    run.finding("test_takes_a_lock_for_a_point", "deadlock");
    let finding = &run.judges("test_is_cancelled_halfway", "race").test("test_is_cancelled_halfway")["findings"][0];
    project.run(&format!("replay {}", finding["replay"].as_str().unwrap())).exits(1).says("stage != 1");
}
