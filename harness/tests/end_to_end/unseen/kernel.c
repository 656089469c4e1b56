#include "common.h"

/* Descriptors */

int test_calls_that_return_at_once(void) {
    int ends[2], unconnected = socket(AF_UNIX, SOCK_STREAM, 0), counter = eventfd(0, 0);
    char byte = 0;
    assert(pipe(ends) == 0 && read(ends[0], &byte, 0) == 0);
    FAILS(write(ends[0], &byte, 1), EBADF);
    FAILS(read(ends[1], &byte, 1), EBADF);
    FAILS(read(-1, &byte, 1), EBADF);
    FAILS(recv(ends[0], &byte, 1, 0), ENOTSOCK);
    FAILS(read(counter, &byte, 1), EINVAL);
    FAILS(accept(unconnected, 0, 0), EINVAL);
    assert(!(fcntl(ends[0], F_GETFL) & O_NONBLOCK));
    return close(ends[0]) || close(ends[1]) || close(unconnected) || close(counter);
}

int test_a_socket_takes_what_fits(void) {
    int ends[2];
    char all[500];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    for (int i = 0; i < 100; i++) assert(write(ends[1], "hello", 5) == 5);
    assert(recv(ends[0], all, sizeof all, MSG_WAITALL) == sizeof all);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval));
    FAILS(read(ends[0], all, 1), EAGAIN);
    return close(ends[0]) || close(ends[1]);
}

int test_a_pipe_takes_what_fits(void) {
    int ends[2];
    char part[512] = "";
    assert(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 4096) >= 4096);
    for (int i = 0; i < 8; i++) assert(write(ends[1], part, sizeof part) == sizeof part);
    return close(ends[0]) || close(ends[1]);
}

int test_bad_arguments(void) {
    int word = 0;
    char bytes[300];
    FAILS(ppoll(0, 0, &invalid, 0), EINVAL);
    FAILS(select(-1, 0, 0, 0, 0), EINVAL);
    FAILS(select(0, 0, 0, 0, &(struct timeval){-1, 0}), EINVAL);
    FAILS(epoll_wait(-1, (void *)bytes, 1, -1), EBADF);
    FAILS(waitpid(getppid(), 0, 0), ECHILD);
    FAILS(syscall(SYS_futex, &word, 0, 0, &invalid), EINVAL);
    FAILS(syscall(SYS_futex, (char *)&word + 1, 0, 0, 0), EINVAL);
    FAILS(syscall(SYS_futex, &word, 0, 1, 0), EAGAIN);
    FAILS(syscall(SYS_close, -1), EBADF);
    FAILS(getrandom(bytes, 1, 0x100), EINVAL);
    FAILS(getentropy(bytes, sizeof bytes), EIO);
    assert(mmap(0, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED && errno == EINVAL);
    return clock_nanosleep(CLOCK_THREAD_CPUTIME_ID, 0, &(struct timespec){0, 1}, 0) != EINVAL;
}

enum { LARGE = 600000 };
static const char large[LARGE] = {[LARGE / 3] = 1, [LARGE - 1] = 2};
static void *write_large(void *argument) {
    struct shared *s = argument;
    struct iovec parts[] = {{(void *)large, LARGE / 3}, {(void *)(large + LARGE / 3), LARGE - LARGE / 3}};
    assert(write(s->ends[1], large, LARGE) == LARGE && writev(s->ends[1], parts, 2) == LARGE);
    return 0;
}
int test_large_writes(void) {
    char got[LARGE];
    for (int is_socket = 0; is_socket < 2; is_socket++) {
        struct shared s = {0};
        assert((is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, s.ends) : pipe(s.ends)) == 0);
        pthread_t writer = start(write_large, &s);
        for (int time = 0; time < 2; time++) {
            if (is_socket) assert(recv(s.ends[0], got, LARGE, MSG_WAITALL) == LARGE);
            else for (int done = 0; done < LARGE;) done += read(s.ends[0], got + done, LARGE - done);
            assert(memcmp(got, large, LARGE) == 0);
        }
        assert(!pthread_join(writer, 0) && !close(s.ends[0]) && !close(s.ends[1]));
    }
    return 0;
}

#define HANDS_OVER(name, set_up, signal, await)                                 \
    ROUTINE(send_##name, s->data = 1; signal)                                   \
    int test_##name(void) {                                                     \
        struct shared all = {.poller = epoll_create1(0)}, *s = &all;            \
        assert(pipe(s->ends) == 0);                                             \
        set_up;                                                                 \
        pthread_t other = start(send_##name, s);                                \
        await;                                                                  \
        assert(s->data == 1 && !pthread_join(other, 0));                        \
        return close(s->poller) || close(s->ends[0]) || close(s->ends[1]);      \
    }
#define BYTE ((char[1]){0})
#define SEND assert(write(s->ends[1], "", 1) == 1)
HANDS_OVER(pipe, , SEND, assert(read(s->ends[0], BYTE, 1) == 1))
HANDS_OVER(end_of_file, , dup2(s->poller, s->ends[1]), assert(read(s->ends[0], BYTE, 1) == 0))
HANDS_OVER(poll, , SEND, assert(poll(&(struct pollfd){s->ends[0], POLLIN}, 1, -1) == 1))
HANDS_OVER(select, fd_set set; FD_ZERO(&set); FD_SET(s->ends[0], &set), SEND,
           assert(select(s->ends[0] + 1, &set, 0, 0, 0) == 1 && FD_ISSET(s->ends[0], &set)))
HANDS_OVER(epoll_registration, SEND, epoll_ctl(s->poller, EPOLL_CTL_ADD, s->ends[0], &(struct epoll_event){EPOLLIN}),
           assert(epoll_wait(s->poller, &(struct epoll_event){0}, 1, -1) == 1))
HANDS_OVER(eventfd, close(s->poller); s->poller = eventfd(0, 0), eventfd_write(s->poller, 3),
           eventfd_t value; assert(eventfd_read(s->poller, &value) == 0 && value == 3))
HANDS_OVER(system_calls_by_number, , syscall(SYS_write, s->ends[1], "", 1), assert(syscall(SYS_read, s->ends[0], BYTE, 1) == 1))
HANDS_OVER(stream, , FILE *out = fdopen(dup(s->ends[1]), "w"); fputs("x", out); fclose(out), assert(read(s->ends[0], BYTE, 1) == 1))
HANDS_OVER(connection, close(s->ends[0]); close(s->ends[1]); socketpair(AF_UNIX, SOCK_STREAM, 0, s->ends),
           shutdown(s->ends[1], SHUT_WR), assert(read(s->ends[0], BYTE, 1) == 0))

static const char *flag_of(struct shared *s, char *path) {
    sprintf(path, "%s/%p", getenv("TMPDIR"), (void *)s);
    return path;
}
#define FLAG flag_of(s, (char[4096]){0})
HANDS_OVER(file_as_a_flag, , close(creat(FLAG, 0600)), while (access(FLAG, F_OK)) sched_yield(); unlink(FLAG))

ROUTINE(use_a_mapping, int *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); *page = 1; munmap(page, 4096))
int test_a_mapping_in_the_place_of_another(void) {
    pthread_t other = start(use_a_mapping, 0);
    use_a_mapping(0);
    return pthread_join(other, 0);
}

static void *use_blocks(void *unused) {
    volatile size_t too_much = (size_t)1 << 60;
    for (int i = 0; i < 40; i++) {
        char *block = i % 2 ? memalign(64, 5000) : valloc(5000);
        assert(!realloc(block, too_much));
        *block = 1;
        free(block);
    }
    return unused;
}
int test_aligned_blocks_and_a_failed_realloc(void) {
    pthread_t other = start(use_blocks, 0);
    use_blocks(0);
    return pthread_join(other, 0);
}

int test_select_times_out(void) {
    int ends[2];
    fd_set set;
    struct timeval left = {0, 1000};
    assert(pipe(ends) == 0);
    FD_ZERO(&set);
    FD_SET(ends[0], &set);
    assert(select(ends[0] + 1, &set, 0, 0, &left) == 0 && !FD_ISSET(ends[0], &set) && left.tv_usec == 0);
    return close(ends[0]) || close(ends[1]);
}

/* Signals and timers */

static _Atomic int heard_on;
static void on_signal(int number, siginfo_t *info, void *context) {
    char seen = info->si_pid != getpid() ? '?' : info->si_code == SI_USER ? 'k' : info->si_code == SI_QUEUE ? 'q' : '?';
    assert(write(heard_on, &seen, 1) == 1);
}
ROUTINE(hear_both, char seen; assert(read(s->ends[0], &seen, 1) == 1); s->data += seen; assert(read(s->ends[0], &seen, 1) == 1); s->data += seen)
int test_signals_to_the_own_process(void) {
    struct shared s = {0};
    assert(pipe(s.ends) == 0);
    heard_on = s.ends[1];
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGUSR1, &action, 0);
    sigaction(SIGUSR2, &action, 0);
    pthread_t listener = start(hear_both, &s);
    assert(kill(getpid(), SIGUSR1) == 0 && sigqueue(getpid(), SIGUSR2, (union sigval){0}) == 0);
    FAILS(kill(getpid(), 1000), EINVAL);
    return pthread_join(listener, 0) || s.data != 'k' + 'q';
}

int test_absolute_timer(void) {
    timer_t timer;
    struct itimerspec setting = {.it_value = in_millis(CLOCK_MONOTONIC, 1000)};
    assert(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &timer) == 0);
    assert(timer_settime(timer, TIMER_ABSTIME, &setting, 0) == 0 && timer_gettime(timer, &setting) == 0);
    return timer_delete(timer) || setting.it_value.tv_sec > 1;
}

/* Buffers: calls that stop short of what another thread writes, and formats that must come through unchanged. */

static void *write_the_tail(void *text) { ((char *)text)[8] = 'x'; return 0; }
int test_string_functions_stop_where_they_should(void) {
    char text[16] = "abcdefghij", copy[64];
    volatile size_t four = 4, all = sizeof text;
    pthread_t other = start(write_the_tail, text);
    assert(strnlen(text, four) == 4 && strncmp(text, "abcdzzzzzzzz", all) < 0 && strchr(text, 'c') == text + 2);
    assert(memchr(text, 'b', all) == text + 1 && strncpy(copy, text, four) == copy);
    snprintf(copy, sizeof copy, "%.1f %*d %d %d %.4s %.*s %s %Lg", 0.5, 2, 1, 2, 3, text, 2, text, "end", 2.0L);
    assert(strcmp(copy, "0.5  1 2 3 abcd ab end 2") == 0);
    assert(snprintf(text, four, "%s", "a longer text") == 13);
    return pthread_join(other, 0);
}

int (*comparisons[])(const char *, const char *) = {strcmp};
int test_pointers_to_a_function_are_equal(void) { return comparisons[0] != strcmp || comparisons[0]("a", "b") >= 0; }

/* Data that the kernel moves from one descriptor to another. */

ROUTINE(send_the_program, s->data = 7; assert(sendfile(s->ends[1], s->poller, &(off_t){0}, 1) == 1))
ROUTINE(splice_the_program, s->data = 7; assert(splice(s->poller, &(off_t){0}, s->ends[1], 0, 1, 0) == 1))
static int is_handed_over_by(void *(*routine)(void *)) {
    struct shared s = {.poller = open("/proc/self/exe", O_RDONLY)};
    char byte;
    assert(pipe(s.ends) == 0);
    pthread_t other = start(routine, &s);
    assert(read(s.ends[0], &byte, 1) == 1 && s.data == 7);
    return pthread_join(other, 0) || close(s.ends[0]) || close(s.ends[1]) || close(s.poller);
}
int test_sendfile(void) { return is_handed_over_by(send_the_program); }
int test_splice(void) { return is_handed_over_by(splice_the_program); }
