//! Waits on sockets and pipes: a deadlock if both ends are the test's, and never one if another process can end them.

use crate::schedules::{UNTIL_FOUND, run};
use crate::support::{Project, Run, assert_holds};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use serde_json::{Value, json};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// With this, a hang that is not known for a deadlock would outlast any run of these tests.
const NO_TIMEOUT: &str = "--timeout 1h";

fn explored<'a>(run: &'a Run, name: &str) -> &'a Value {
    let mut findings = run.test(name)["findings"].as_array().unwrap().iter();
    let found = findings.find(|finding| finding["kind"] == "deadlock" && finding["replay"].is_string());
    found.unwrap_or_else(|| panic!("`{name}` has no deadlock with a replay\n{}", run.printed()))
}

#[test]
#[ignore = "long"]
fn a_lost_announcement_is_a_deadlock_with_its_schedule_and_replay() {
    let name = "descriptors::a_member_hears_the_next_announcement";
    let found = run(&format!("{name} {UNTIL_FOUND} {NO_TIMEOUT}"));
    found
        .exits(1)
        .judges(name, "race")
        .says("write to a socket")
        .says("held back before lock")
        .says("wait on a socket");
    let again = run(&format!("replay {}", explored(&found, name)["replay"].as_str().unwrap()));
    again.exits(1).never_says("Searching");
    assert_eq!(explored(&again, name)["schedule"], explored(&found, name)["schedule"]);
}

#[test]
fn so_is_a_wait_on_each_kind_of_descriptor() {
    let flags = "--suite schedules/hurried.yaml --threads 1 --runs 1";
    let found = run(&format!("descriptors::hangs {flags} {UNTIL_FOUND} {NO_TIMEOUT}"));
    found.exits(1).says("9 tests: 9 race").never_says("left the scheduler's control");
    for name in found.names() {
        assert_holds(&explored(&found, name)["location"]["file"], "descriptors.rs");
    }
}

#[test]
fn data_that_the_kernel_holds_back_is_no_deadlock() {
    let sound = run("descriptors::sound --engine explore --threads 1 --runs 1 --rounds 5");
    assert_eq!(sound.exits(0).says("2 tests: 2 pass").report["not_checked"], json!([]));
    assert!(sound.tests().iter().all(|test| test["set_aside"] == json!([])), "{}", sound.printed());
}

#[test]
#[ignore = "long"]
fn real_threads_that_wait_on_their_own_descriptors_are_deadlocked_too() {
    // Some containers forbid this call. The timeout then decides.
    let ourselves = pidfd_open(getpid(), PidfdFlags::empty());
    if ourselves.and_then(|process| pidfd_getfd(process, 2, PidfdGetfdFlags::empty())).is_err() {
        return eprintln!("not tested: pidfd_getfd is not allowed");
    }
    let project = Project::with_lib(
        r#"
        use std::{io::Read, net::*, os::unix::net::UnixStream};
        #[test] fn waits_everywhere() {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (_server, mut pair, mut pipe) = (listener.accept(), UnixStream::pair().unwrap(), std::io::pipe().unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| pair.0.read(&mut [0]));
                scope.spawn(|| pipe.0.read(&mut [0]));
                client.read(&mut [0]).unwrap();
            });
        }"#,
    );
    let run = project.run(&format!("--engine threads --rounds 1 {NO_TIMEOUT}"));
    assert_holds(&run.exits(1).finding("waits_everywhere", "deadlock")["message"], "src/lib.rs:10");
    // Asking the threads for their stacks must not make their reads fail.
    run.never_says("Interrupted");
}

/// Each test leaves word in the folder `MAIL` of how to reach it, and waits for a byte. It has talked to itself before,
/// so that only the stranger tells it from a deadlock.
const STRANGERS: &str = r#"
use std::io::{Read, Write};
use std::{net::*, os::unix::net::*, path::PathBuf, process::*};
fn mail(name: &str) -> PathBuf {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    PathBuf::from(std::env::var("MAIL").unwrap()).join(format!("{}.{name}", id()))
}
fn hear(mut from: impl Read) { from.read_exact(&mut [0]).unwrap() }
#[test] fn tcp_listener() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    std::fs::write(mail("tcp"), format!("{}\n", listener.local_addr().unwrap())).unwrap();
    hear(listener.accept().unwrap().0);
}
#[test] fn udp_socket() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    std::fs::write(mail("udp"), format!("{}\n", socket.local_addr().unwrap())).unwrap();
    socket.recv(&mut [0]).unwrap();
}
#[test] fn unix_listener() { hear(UnixListener::bind(mail("unix")).unwrap().accept().unwrap().0) }
#[test] fn tcp_client() { mail(""); hear(TcpStream::connect(std::env::var("SERVER").unwrap()).unwrap()) }
#[test] fn pipe_of_a_grandchild() {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", "(sleep 0.05; echo) &"]).stdout(writer.try_clone().unwrap()).status().unwrap();
    hear(reader);
}
"#;

#[test]
#[ignore = "long"]
fn a_wait_that_a_stranger_or_a_grandchild_ends_is_no_deadlock() {
    let (project, is_over) = (Project::with_lib(STRANGERS), AtomicBool::new(false));
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let mail = tempfile::tempdir().unwrap();
    let answer = |path: &std::path::Path| -> Option<()> {
        let address = || std::fs::read_to_string(path).ok()?.strip_suffix('\n').map(str::to_owned);
        match path.extension()?.to_str()? {
            "tcp" => std::net::TcpStream::connect(address()?).ok()?.write_all(b"x").ok(),
            "udp" => std::net::UdpSocket::bind("127.0.0.1:0").ok()?.send_to(b"x", address()?).ok().map(drop),
            _ => std::os::unix::net::UnixStream::connect(path).ok()?.write_all(b"x").ok(),
        }
    };
    let run = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                // It answers late, so that each test is already waiting.
                std::thread::sleep(Duration::from_millis(50));
                let letters = std::fs::read_dir(mail.path()).unwrap().map(|entry| entry.unwrap().path());
                letters.filter(|path| answer(path).is_some()).for_each(|path| _ = std::fs::remove_file(path));
                let _ = server.accept().map(|(mut client, _)| client.write_all(b"x"));
            }
        });
        let mut command = project.command("--engine explore --threads 1 --runs 1 --rounds 2");
        let run = Run::of(command.env("MAIL", mail.path()).env("SERVER", server.local_addr().unwrap().to_string()));
        is_over.store(true, SeqCst);
        run
    });
    run.exits(0).says("5 tests: 5 pass").never_says("deadlock");
}
