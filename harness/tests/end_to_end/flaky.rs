//! Notes on why a test fails now and then with no race of its own.

use crate::support::{Project, Run};

const TESTS: &str = r#"use std::collections::HashSet;
use std::net::{TcpListener, UdpSocket};
extern "C" { fn getentropy(bytes: *mut u8, length: usize) -> i32; }
#[test]
fn port_released() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    drop(TcpListener::bind(address));
}
#[test]
fn port_kept() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    drop(UdpSocket::bind(listener.local_addr().unwrap()));
    drop((listener, TcpListener::bind("127.0.0.1:0")));
}
#[test]
fn hash_order() {
    assert_ne!(HashSet::from([1, 2]).iter().next(), Some(&1));
}
#[test]
fn dice() {
    let mut byte = 0;
    unsafe { getentropy(&mut byte, 1) };
    assert!(byte < 128);
}
#[test]
fn always_fails() {
    assert!(HashSet::from([1]).is_empty());
}
#[test]
fn every_third_run() {
    let runs = std::fs::read("runs").unwrap_or_default().len() + HashSet::from([1]).len();
    std::fs::write("runs", vec![0; runs]).unwrap();
    assert_ne!(runs % 3, 1);
}
"#;

fn notes(run: &Run, name: &str) -> String {
    run.test(name)["notes"].to_string()
}

#[test]
fn a_released_port_and_a_failure_by_chance_get_their_notes() {
    let run = Project::with_lib(TESTS).run("--engine explore --threads 1 --runs 2 --rounds 2 --seed 0");
    run.judges("port_released", "pass").judges("port_kept", "pass");
    run.says("it binds a port at src/lib.rs:6, releases it, and binds it again at src/lib.rs:7");
    assert!(!notes(&run, "port_kept").contains("port"), "{}", run.printed());

    run.judges("hash_order", "broken").judges("dice", "broken");
    run.says("of 100 runs alone, and what decides is the hasher's seed");
    run.says("of 100 runs alone, and what decides is the random numbers drawn at src/lib.rs:22");
    assert!(!notes(&run, "always_fails").contains("flaky"), "{}", run.printed());
    // It has a hasher too, but the same seed both passes and fails.
    let note = notes(&run, "every_third_run");
    assert!(note.contains("it is flaky") && !note.contains("decides"), "{}", run.printed());
}
