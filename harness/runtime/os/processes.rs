//! Notes the children that the test starts, and when it is refused one or signals itself. The supervisor needs that to tell the test's own
//! failures from a shortage, or from a kill that came from outside.
//!
//! Each function trusts its arguments as libc's own would.

use super::{board, engine};
use crate::os::symbols::interpose;
use crate::protocol::Event;
use libc::{pid_t, pthread_t};
use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;

/// A pointer that is only passed on.
type Word = usize;

/// Takes the error number of a call that was to start a thread or a process, and returns it.
pub fn note_refusal(error: c_int) -> c_int {
    if [libc::EAGAIN, libc::ENOMEM].contains(&error) && board::is_the_round() {
        board::progress().refused_a_task.store(1, Relaxed);
    }
    error
}

/// A thread is about to be started in a process that no engine follows.
#[cfg(flavor = "explore")]
pub fn note_unfollowed_thread() {
    // A constructor may start one before the round has said which process it is.
    if let Some(round) = board::of_the_round().filter(|board| board.progress.pid.load(Relaxed) != 0) {
        round.progress.has_threads_in_a_child.store(1, Relaxed);
    }
}

/// # Safety
/// The name must be null, or NUL-terminated.
unsafe fn note_program(name: Word) {
    if let Some(round) = board::of_the_round().filter(|_| cfg!(flavor = "explore") && name != 0) {
        round.log(&Event::StartsProgram { name: CStr::from_ptr(name as *const _).to_bytes() });
    }
}

fn note_child(child: pid_t) {
    if child > 0 && board::is_reporting() {
        board::progress().children_started.fetch_add(1, Relaxed);
        engine::has_started_a_child(child);
    }
}

/// # Safety
/// The first two must be as for `posix_spawn`.
unsafe fn spawn(out: *mut pid_t, name: Word, real: impl FnOnce(*mut pid_t) -> c_int) -> c_int {
    note_program(name);
    let mut child = 0;
    let error = note_refusal(real(&mut child));
    if error == 0 {
        out.as_mut().into_iter().for_each(|out| *out = child);
        note_child(child);
    }
    error
}

/// `target` is a process, or a negated group, as for `kill`. A round leads its own group.
fn note_signal(target: pid_t, signal: c_int) {
    let Some(board) = board::get() else { return };
    let reaches_round = target == 0 || u64::from(target.unsigned_abs()) == board.progress.pid.load(Relaxed);
    if signal != 0 && reaches_round {
        board.progress.signalled_itself.store(1, Relaxed);
    }
}

fn note_signal_to_a_thread(signal: c_int) {
    note_signal(std::process::id() as pid_t, signal);
}

interpose! {
    fn fork() -> pid_t {
        engine::starts_process("fork");
        let child = fork::real();
        if child < 0 {
            note_refusal(*libc::__errno_location());
        }
        note_child(child);
        child
    }
    fn posix_spawn(child: *mut pid_t, path: Word, actions: Word, attributes: Word, arguments: Word, variables: Word) -> c_int {
        engine::starts_process("posix_spawn");
        spawn(child, path, |child| posix_spawn::real(child, path, actions, attributes, arguments, variables))
    }
    fn posix_spawnp(child: *mut pid_t, name: Word, actions: Word, attributes: Word, arguments: Word, variables: Word) -> c_int {
        engine::starts_process("posix_spawnp");
        spawn(child, name, |child| posix_spawnp::real(child, name, actions, attributes, arguments, variables))
    }
    fn execv(path: Word, arguments: Word) -> c_int {
        note_program(path);
        execv::real(path, arguments)
    }
    fn execve(path: Word, arguments: Word, variables: Word) -> c_int {
        note_program(path);
        execve::real(path, arguments, variables)
    }
    fn execvp(name: Word, arguments: Word) -> c_int {
        note_program(name);
        execvp::real(name, arguments)
    }
    fn system(command: Word) -> c_int {
        engine::starts_process("system");
        system::real(command)
    }
    fn popen(command: Word, mode: Word) -> Word {
        engine::starts_process("popen");
        popen::real(command, mode)
    }

    fn kill(target: pid_t, signal: c_int) -> c_int {
        engine::sends_signal("kill");
        note_signal(target, signal);
        #[cfg(flavor = "explore")]
        if super::interpose::signals::deliver_here(target, signal, None) {
            return 0;
        }
        kill::real(target, signal)
    }
    fn killpg(group: pid_t, signal: c_int) -> c_int {
        engine::sends_signal("killpg");
        note_signal(group, signal);
        #[cfg(flavor = "explore")]
        super::interpose::signals::before_sending_to_a_group(group, signal);
        killpg::real(group, signal)
    }
    fn sigqueue(target: pid_t, signal: c_int, value: Word) -> c_int {
        engine::sends_signal("sigqueue");
        note_signal(target, signal);
        #[cfg(flavor = "explore")]
        if target > 0 && super::interpose::signals::deliver_here(target, signal, Some(value)) {
            return 0;
        }
        sigqueue::real(target, signal, value)
    }
    fn raise(signal: c_int) -> c_int {
        engine::sends_signal("raise");
        note_signal_to_a_thread(signal);
        raise::real(signal)
    }
    fn pthread_kill(thread: pthread_t, signal: c_int) -> c_int {
        if signal != 0 && thread != libc::pthread_self() {
            engine::signals_another_thread();
        }
        note_signal_to_a_thread(signal);
        pthread_kill::real(thread, signal)
    }
}
