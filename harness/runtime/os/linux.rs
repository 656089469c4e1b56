//! Gives the model what it needs of Linux.

use super::imports::Imports;
use super::parker::Parker;
use super::stack::{self, Stack};
use super::{board, clock, image, interpose, outside, raw};
use crate::arch;
use crate::model::clock::ClockKind;
use crate::model::image::Span;
use crate::model::platform::{Platform, Signal, Waker};
use crate::protocol::{Board, Event, Request};
use std::ffi::CStr;
use std::ops::Deref;

pub struct Linux;

impl Platform for Linux {
    type Parker = Parker;
    type Descriptor = libc::pollfd;
    type Imports = Imports;

    const LARGEST_LOCK: usize = size_of::<libc::pthread_rwlock_t>();
    const UPDATES_ARE_FENCES: bool = arch::UPDATES_ARE_FENCES;

    #[inline(always)]
    fn board() -> &'static Board {
        board::attached()
    }

    fn request() -> Request<'static> {
        board::request()
    }

    fn log(event: Event) {
        board::log(event)
    }

    fn finish() -> ! {
        board::finish()
    }

    fn keep_set_up() {
        super::reuse::keep_set_up()
    }

    fn switch_to_copy(copy: u32) {
        // SAFETY: the model calls this with the turn.
        unsafe { super::apart::switch_to(copy) }
    }

    fn map(length: usize) -> usize {
        raw::map(length)
    }

    unsafe fn unmap(address: usize, length: usize) {
        raw::unmap(address, length)
    }

    fn adopt(parker: &'static Parker) {
        parker.adopt()
    }

    fn thread_id(parker: &Parker) -> u32 {
        parker.kernel_id()
    }

    fn signal(parker: &'static Parker, signal: Signal) {
        parker.signal(signal)
    }

    fn take_signal(parker: &Parker) -> Option<Signal> {
        parker.take_signal()
    }

    fn park(parker: &Parker) {
        parker.park()
    }

    unsafe fn announce_exit(parker: &'static Parker) -> bool {
        parker.announce_exit()
    }

    fn await_exit(parker: &'static Parker) {
        parker.await_exit()
    }

    fn await_free_stack(parker: &Parker) {
        parker.await_free_stack()
    }

    fn cancel_this_thread() {
        interpose::cancellation::request()
    }

    fn act_on_cancellation() {
        interpose::cancellation::act()
    }

    fn yield_core() {
        raw::yield_core()
    }

    fn unpin() {
        interpose::unpin()
    }

    fn now(clock: ClockKind) -> u64 {
        raw::now(clock::id_of(clock))
    }

    fn poll(descriptors: &mut [libc::pollfd], nanos: u64) -> bool {
        raw::poll(descriptors, nanos)
    }

    fn is_ready(descriptor: &libc::pollfd) -> bool {
        descriptor.revents != 0
    }

    fn has_children() -> bool {
        raw::has_children()
    }

    fn resume_the_stalled_child() {
        super::spawning::resume_the_stalled_child()
    }

    fn has_alarm() -> bool {
        outside::has_alarm()
    }

    fn waker_of(descriptors: &mut [libc::pollfd]) -> Waker {
        outside::waker_of(descriptors)
    }

    #[inline(always)]
    fn is_in_std(instruction: usize) -> bool {
        arch::section_of_std().contains(&instruction)
    }

    fn is_still_loaded(statics: Span) -> bool {
        image::is_still_loaded(statics)
    }

    fn base_of(path: &[u8]) -> Option<u64> {
        stack::base_of(path)
    }

    fn log_modules() {
        stack::log_modules()
    }

    #[inline(always)]
    fn backtrace() -> impl Deref<Target = [u64]> {
        Stack::here()
    }

    #[inline(always)]
    unsafe fn by_frame_pointers(stack: Span) -> impl Iterator<Item = u64> {
        arch::by_frame_pointers(stack.start..stack.end())
    }

    fn watch_imports() -> Imports {
        Imports::watch()
    }

    fn forget_calls(imports: &Imports) {
        imports.forget_calls()
    }

    fn called(imports: &Imports) -> impl Iterator<Item = &'static [u8]> {
        imports.called().map(CStr::to_bytes)
    }
}
