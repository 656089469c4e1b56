//! Puts back the pages that rounds have written.
//!
//! The snapshot is a **frozen fork**: a child that never runs, and so keeps every page as it was. Until this process
//! writes to a page, the two share it. The first write is a page fault, after which the kernel's page map shows the
//! page as ours alone. From then on it is **dirty**, and is put back after every round.
//!
//! Invariant: every page that can be written without a fault is on the list of dirty pages. So the page map has to be
//! read only after a round in which the count of faults has moved, and that soon stops happening.

use super::descriptors::{self, FROZEN_MEMORY, PAGE_MAP};
use super::mappings::{Backing, Mappings, Writable};
use super::table::Table;
use crate::arch::{clear_page, copy_page, page_size, unfiltered_syscall as syscall};
use crate::os::raw;
use std::ffi::CStr;
use std::io::Write;

/// That is 512 MB of the smallest. A process whose round writes more is not used again.
const MOST_DIRTY_PAGES: usize = 1 << 17;
/// Beyond so many bytes of copies, a page's contents are read from the frozen fork each time.
const MOST_COPIED: usize = 8 << 20;
/// A page that has stayed empty for so many rounds goes back to the kernel. Looking at it that often costs about what
/// the fault does, if a round wants it again.
const MOST_IDLE_ROUNDS: u8 = 128;

#[derive(Clone, Copy)]
struct Dirty {
    address: usize,
    original: Original,
}

#[derive(Clone, Copy)]
enum Original {
    /// The kernel would make the page anew as it was.
    Zeroes {
        idle_rounds: u8,
    },
    Copy(u16),
    InFrozenFork,
}

/// All zeroes is a valid value, which `take` fills in.
#[repr(C)]
pub struct Snapshot {
    frozen_fork: usize,
    /// The count of faults when `dirty` was last known to be whole.
    faults: i64,
    copies_made: usize,
    /// In order of address.
    dirty: Table<Dirty, MOST_DIRTY_PAGES>,
    copies: [u64; MOST_COPIED / 8],
}

impl Snapshot {
    /// Takes the place of any earlier one. The process must have one kernel thread.
    pub fn take(&mut self) -> Option<()> {
        self.discard();
        self.dirty.clear();
        (self.copies_made, self.faults) = (0, 0);
        self.frozen_fork = freeze_a_fork()?;
        let mut path = [0; 32];
        write!(&mut path[..], "/proc/{}/mem", self.frozen_fork).ok()?;
        descriptors::open_as(CStr::from_bytes_until_nul(&path).ok()?, FROZEN_MEMORY)?;
        descriptors::open_as(c"/proc/self/pagemap", PAGE_MAP)?;
        // A sandbox that only imitates the kernel may count no faults.
        (faults() > 0).then_some(())
    }

    pub fn discard(&mut self) {
        if let child @ 1.. = std::mem::take(&mut self.frozen_fork) {
            // SAFETY: the calls take only numbers, and reach only our own child.
            unsafe {
                syscall(libc::SYS_kill, [child, libc::SIGKILL as usize]);
                syscall(libc::SYS_wait4, [child, 0, libc::__WALL as usize]);
            }
        }
    }

    /// None if it cannot. `scratch` is room to read the page map in.
    ///
    /// # Safety
    /// The caller must run on a stack that is not put back, and hold nothing that lies in memory which is.
    pub unsafe fn restore(&mut self, mappings: &mut Mappings, scratch: &mut [u64]) -> Option<()> {
        if mappings.take_has_dropped() {
            self.dirty.retain(|page| mappings.writable().any(|writable| writable.span.holds(page.address)));
        }
        let has_new_pages = faults() != self.faults;
        if has_new_pages {
            let known = self.dirty.len();
            mappings.writable().try_for_each(|writable| self.find_dirty_pages(writable, known, scratch))?;
            self.dirty.sort_unstable_by_key(|page| page.address);
        }
        let mut is_whole = true;
        self.dirty.retain(|Dirty { address, original }| {
            match original {
                Original::Copy(index) => {
                    copy_page(self.copies.as_ptr() as usize + *index as usize * page_size(), *address)
                }
                Original::InFrozenFork => is_whole &= read_original(*address, *address).is_some(),
                Original::Zeroes { idle_rounds }
                    if !mappings.was_unused(*address)
                        && !is_empty(std::slice::from_raw_parts(*address as *const u64, page_size() / 8)) =>
                {
                    clear_page(*address);
                    *idle_rounds = 0;
                }
                Original::Zeroes { idle_rounds: MOST_IDLE_ROUNDS } => {
                    return syscall(libc::SYS_madvise, [*address, page_size(), libc::MADV_DONTNEED as usize]) != 0;
                }
                Original::Zeroes { idle_rounds } => *idle_rounds += 1,
            }
            true
        });
        if has_new_pages {
            self.faults = faults();
        }
        is_whole.then_some(())
    }

    /// Adds those that are not among the first `known` of the list.
    fn find_dirty_pages(&mut self, writable: Writable, known: usize, scratch: &mut [u64]) -> Option<()> {
        const PRESENT: u64 = 1 << 63;
        const SWAPPED: u64 = 1 << 62;
        const OF_A_FILE: u64 = 1 << 61;
        const EXCLUSIVE: u64 = 1 << 56;
        for start in (writable.span.start..writable.span.end()).step_by(scratch.len() * page_size()) {
            let count = scratch.len().min((writable.span.end() - start) / page_size());
            // SAFETY: the buffer has room for so many entries.
            if unsafe { descriptors::read_at(PAGE_MAP, start / page_size() * 8, raw::address(scratch), count * 8) }
                < count * 8
            {
                return None;
            }
            for (index, entry) in scratch[..count].iter().enumerate().filter(|(_, entry)| **entry != 0) {
                let address = start + index * page_size();
                let is_dirty = entry & SWAPPED != 0 || entry & (PRESENT | EXCLUSIVE | OF_A_FILE) == PRESENT | EXCLUSIVE;
                if is_dirty && self.dirty[..known].binary_search_by_key(&address, |page| page.address).is_err() {
                    let original = self.original_of(address, writable)?;
                    self.dirty.push(Dirty { address, original })?;
                }
            }
        }
        Some(())
    }

    fn original_of(&mut self, address: usize, writable: Writable) -> Option<Original> {
        const ZEROES: Original = Original::Zeroes { idle_rounds: 0 };
        if !writable.is_in_snapshot {
            return Some(ZEROES);
        }
        let Some(copy) = self.copies.chunks_exact_mut(page_size() / 8).nth(self.copies_made) else {
            return Some(Original::InFrozenFork);
        };
        // SAFETY: the copy is a page long.
        unsafe { read_original(address, raw::address(copy))? };
        if writable.backing == Backing::Zeroes && is_empty(copy) {
            return Some(ZEROES);
        }
        self.copies_made += 1;
        Some(Original::Copy(self.copies_made as u16 - 1))
    }
}

fn is_empty(page: &[u64]) -> bool {
    page.chunks_exact(32).all(|words| words.iter().fold(0, |bits, word| bits | word) == 0)
}

/// # Safety
/// A page's worth of bytes at `buffer` must be writable.
unsafe fn read_original(address: usize, buffer: usize) -> Option<()> {
    (descriptors::read_at(FROZEN_MEMORY, address, buffer, page_size()) == page_size()).then_some(())
}

fn faults() -> i64 {
    // SAFETY: zeroes are a valid rusage, which the kernel fills in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        syscall(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, raw::address(&mut usage)]);
        usage.ru_minflt + usage.ru_majflt
    }
}

/// Returns the child's id. It sends no signal at its end, so a test that waits for its children does not see it.
fn freeze_a_fork() -> Option<usize> {
    // SAFETY: the calls take only numbers and a signal mask. The child touches nothing but this stack.
    unsafe {
        // The kernel could otherwise join pages into a huge one, all writable, without a fault.
        syscall(libc::SYS_prctl, [libc::PR_SET_THP_DISABLE as usize, 1]);
        let parent = syscall(libc::SYS_getpid, []);
        let child = syscall(libc::SYS_clone, []);
        if child != 0 {
            return usize::try_from(child).ok();
        }
        syscall(libc::SYS_prctl, [libc::PR_SET_PDEATHSIG as usize, libc::SIGKILL as usize]);
        if syscall(libc::SYS_getppid, []) == parent {
            syscall(libc::SYS_rt_sigsuspend, [raw::address(&mut { u64::MAX }), 8]);
        }
        syscall(libc::SYS_exit_group, [0]);
        None
    }
}
