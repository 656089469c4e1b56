//! Programs whose main thread exits first, whose children have threads, or whose threads resist being ended.

use crate::support::native::{assert_at, assert_not_checked, has_program, has_rust_src};
use crate::support::{Project, Run};

const PROGRAM: &str = r#"#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>
static int hits, others, ends[2];
static void *hit(void *unused) { hits++; return 0; }
static pthread_t first;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sigset_t all;
static _Atomic int is_set, is_seen;
static pthread_t start(void *(*work)(void *)) { pthread_t thread; pthread_create(&thread, 0, work, 0); return thread; }
static void *hit_another(void *unused) { others++; return 0; }
static void check(void) { assert(hits == 1 && others == 1); }
static void *join_first(void *expected) {
    void *result;
    assert(!pthread_join(first, &result) && result == (is_set ? PTHREAD_CANCELED : &hits));
    pthread_join(start(hit), 0);
    return 0;
}
static void *cancel_first(void *unused) { is_set = 1; pthread_cancel(first); return join_first(0); }
static void *exit_later(void *unused) { join_first(0); exit(3); }
static void *take_lock(void *unused) { pthread_mutex_lock(&lock); return 0; }
static void *read_pipe(void *unused) { read(ends[0], &hits, 1); return 0; }
static void *wait_for_a_signal(void *unused) { int signal; sigwait(&all, &signal); return 0; }
static void *set(void *unused) { is_set = 1; return 0; }
static void spin(void) { for (;;) {} }
static int real_cores(void) { long set[16] = {0}; syscall(SYS_sched_getaffinity, 0, sizeof set, set); return CPU_COUNT((cpu_set_t *)set); }

int main(int count, char **arguments) {
#define WAY(name) if (!strcmp(arguments[1], #name))
    first = pthread_self();
    WAY(leaves_alone) pthread_exit(0);
    WAY(leaves) atexit(check), start(hit), start(hit_another), pthread_exit(0);
    WAY(leaves_in_c11) start(hit), thrd_exit(1);
    WAY(is_joined) hits = 1, start(join_first), pthread_exit(&hits);
    WAY(is_cancelled) start(cancel_first), pause();
    WAY(leaves_a_race) start(hit), start(hit), pthread_exit(0);
    WAY(leaves_an_exit) start(exit_later), pthread_exit(&hits);
    WAY(leaves_a_lock) { start(set); if (is_set) take_lock(0), start(take_lock); pthread_exit(0); }
    WAY(leaves_a_reader) { start(set); if (is_set) pipe(ends), start(read_pipe); pthread_exit(0); }
    WAY(forks_threads) { if (fork()) wait(0); else { pthread_t thread = start(hit); hit(0); pthread_join(thread, 0); } }
    WAY(forks_no_threads) { pthread_join(start(hit), 0); if (fork()) wait(0); }
    WAY(blocks_signals) {
        sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, 0);
        pthread_t thread = start(wait_for_a_signal);
        usleep(1000), pthread_kill(thread, SIGUSR1), pthread_join(thread, 0);
    }
    WAY(hangs_stopped) raise(SIGSTOP);
    WAY(hangs_without_main) take_lock(0), start(take_lock), pthread_exit(0);
    WAY(hangs_at_exit) { for (int number = 1; number < NSIG; number++) signal(number, SIG_IGN); atexit(spin); }
    WAY(polls_a_child) {
        // Only the scheduler's clock is this far on, and a round is kept to one core until it leaves control.
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (now.tv_sec >= 200000000 && !fork()) pause();
        while (now.tv_sec >= 200000000 && real_cores() == 1) usleep(10000);
    }
    return 0;
}
"#;

/// Runs the program once in each of these ways. None if it cannot be built here.
fn run(ways: &str, arguments: &str) -> Option<Run> {
    let project = Project::empty();
    let commands = format!(
        "cmake_minimum_required(VERSION 3.10)\nproject(subject C)\nenable_testing()\nadd_executable(t t.c)\n\
         target_link_libraries(t pthread)\nforeach(way {ways})\nadd_test(NAME ${{way}} COMMAND t ${{way}})\nendforeach()\n"
    );
    project.write("CMakeLists.txt", commands).write("t.c", PROGRAM);
    has_program("cmake").then(|| project.run(arguments))
}

const SOUND: &str = "leaves_alone leaves leaves_in_c11 is_joined is_cancelled";

#[test]
fn the_threads_that_main_leaves_stay_under_control() {
    let ways = format!("{SOUND} leaves_a_race leaves_an_exit leaves_a_lock leaves_a_reader");
    let Some(run) = run(&ways, "--engine explore --rounds 20 --verbose") else { return };
    run.never_says("left the scheduler's control");
    for name in SOUND.split(' ') {
        assert!(run.judges(name, "pass").test(name)["set_aside"][0].is_null(), "{}", run.printed());
    }
    assert_at(run.finding("leaves_a_race", "data-race"), "t.c", 12);
    run.judges("leaves_an_exit", "broken").says("exited with status 3");
    run.finding("leaves_a_lock", "deadlock");
    run.finding("leaves_a_reader", "deadlock");
}

#[test]
fn the_sanitizers_thread_keeps_no_program_alive() {
    let Some(run) =
        has_rust_src().then(|| run("leaves_alone leaves_in_c11", "--engine tsan --rounds 2 --timeout 5s")).flatten()
    else {
        return;
    };
    // The sanitizer cannot yet end a program from a thread that is exiting. That is its fault, and no hang of the test's.
    let verdict = &run.judges("leaves_alone", "pass").test("leaves_in_c11")["verdict"];
    assert!(verdict == "pass" || verdict == "error", "{}", run.printed());
}

#[test]
fn the_threads_of_a_forked_child_are_searched() {
    let Some(run) = run("forks_threads forks_no_threads", "--rounds 2 --deny forked-threads") else { return };
    run.exits(1).judges("forks_threads", "race").says("by child 1 thread 1");
    assert_eq!(run.test("forks_no_threads")["fails_gate"], false, "{}", run.printed());
}

#[test]
fn a_thread_that_blocks_unseen_is_let_go_though_every_signal_is_blocked() {
    let Some(run) = run("blocks_signals", "--engine explore --rounds 2") else { return };
    assert_not_checked(run.exits(0).judges("blocks_signals", "pass"), "left-control");
}

#[test]
#[ignore = "long"]
fn a_hang_is_judged_whatever_its_threads_do() {
    let ways = "hangs_stopped hangs_at_exit hangs_without_main";
    let Some(run) = run(ways, "--engine threads --rounds 1 --timeout 300ms") else { return };
    run.finding("hangs_stopped", "timeout");
    run.finding("hangs_at_exit", "timeout");
    run.finding("hangs_without_main", "deadlock");
}

#[test]
#[ignore = "long"]
fn slow_steps_do_not_hold_off_the_timeout() {
    let Some(run) = run("polls_a_child", "--engine explore --rounds 1 --timeout 300ms") else { return };
    assert_not_checked(&run, "its steps came slowly");
}
