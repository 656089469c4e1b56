//! The mappings of a reused process: those of the snapshot, which a round may not change, and those that rounds make.
//!
//! The test's own are unmapped after each round. The runtime's tables and stacks are kept for the next round that asks
//! for the same, and the heap does not shrink, since mapping a page anew costs a hundred times as much as clearing it.
#![allow(non_upper_case_globals)]

use super::descriptors;
use super::table::Table;
use crate::arch::{page_size, unfiltered_syscall as syscall};
use crate::model::image::Span;
use crate::os::raw::{self, OWN_MEMORY};
use libc::{SYS_brk, SYS_madvise, SYS_mmap, SYS_mremap, SYS_munmap, c_long};

const MOST_OF_THE_SNAPSHOT: usize = 2048;
const MOST_KEPT: usize = 256;
/// A larger table goes back to the kernel as soon as the round releases it.
const LARGEST_KEPT_AFTER_RELEASE: usize = 1 << 20;
/// Looking for written pages in more than this would cost more than a new process does.
const MOST_WRITABLE_BYTES: usize = 4 << 30;

/// A mapping of the snapshot.
#[derive(Clone, Copy)]
struct Fixed {
    span: Span,
    /// None unless it is private and writable.
    backing: Option<Backing>,
    /// Covers all that the round has mapped in the gap below it.
    mapped_below: Span,
}

/// What a page holds when the kernel makes it anew.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    Zeroes,
    File,
}

/// Memory that a round can write, and that has to be put back.
#[derive(Clone, Copy)]
pub struct Writable {
    pub span: Span,
    pub backing: Backing,
    /// Otherwise it has been mapped since, and has to hold zeroes.
    pub is_in_snapshot: bool,
}

#[derive(Clone, Copy)]
struct Kept {
    span: Span,
    guard: usize,
    /// The running round has asked for it.
    is_in_use: bool,
}

/// All zeroes is a valid value, which `survey` fills in.
pub struct Mappings {
    /// In order of address.
    fixed: Table<Fixed, MOST_OF_THE_SNAPSHOT>,
    kept: Table<Kept, MOST_KEPT>,
    /// The round has mapped memory of the runtime's for which `kept` had no room.
    has_overflowed: bool,
    has_mapped: bool,
    has_shared_memory: bool,
    /// Memory that was kept is gone, so the list of written pages is out of date.
    has_dropped: bool,
    heap: Heap,
}

/// Three ends of the heap.
struct Heap {
    in_snapshot: usize,
    /// What the round has asked for.
    shown: usize,
    real: usize,
}

fn overlap(one: Span, other: Span) -> bool {
    one.start < other.end() && other.start < one.end()
}

fn between(start: usize, end: usize) -> Span {
    Span { start, length: end.saturating_sub(start) }
}

fn whole_pages(start: usize, length: usize) -> Span {
    Span { start, length: length.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX) }
}

/// # Safety
/// Nothing may use the memory again.
unsafe fn unmap(span: Span) {
    if span.length > 0 {
        syscall(SYS_munmap, [span.start, span.length]);
    }
}

impl Mappings {
    /// Takes all that is mapped now as the snapshot's, but for `excluded`. `text` is room to read the listing in.
    pub fn survey(&mut self, excluded: Span, text: &mut [u8]) -> Option<()> {
        // SAFETY: the round has not asked for what is unmapped here. Setting the heap's end to zero only returns it.
        let heap_end = unsafe {
            self.drop_kept(|kept| !kept.is_in_use);
            syscall(SYS_brk, [self.heap.shown]) as usize
        };
        self.kept.clear();
        self.fixed.clear();
        (self.has_overflowed, self.has_mapped) = (false, false);
        self.heap = Heap { in_snapshot: heap_end, shown: heap_end, real: heap_end };

        let file = descriptors::open(c"/proc/self/maps")?;
        // SAFETY: the buffer has that length, and the file is ours to close.
        let length = unsafe {
            let length = descriptors::read_at(file as i32, 0, raw::address(text), text.len());
            syscall(libc::SYS_close, [file]);
            length
        };
        for line in text.get(..length).filter(|_| length < text.len())?.split(|byte| *byte == b'\n') {
            let Some(mut mapping) = parse(line) else { continue };
            if overlap(mapping.span, excluded) {
                mapping.backing = None;
            }
            self.fixed.push(mapping)?;
        }
        (self.writable().map(|writable| writable.span.length).sum::<usize>() <= MOST_WRITABLE_BYTES).then_some(())
    }

    pub fn writable(&self) -> impl Iterator<Item = Writable> + '_ {
        let fixed = self
            .fixed
            .iter()
            .filter_map(|fixed| Some(Writable { span: fixed.span, backing: fixed.backing?, is_in_snapshot: true }));
        let later = self.kept.iter().map(|kept| kept.span).chain([self.growth_of_heap()]);
        fixed.chain(later.map(|span| Writable { span, backing: Backing::Zeroes, is_in_snapshot: false }))
    }

    fn growth_of_heap(&self) -> Span {
        between(self.heap.in_snapshot.next_multiple_of(page_size()), self.heap.real.next_multiple_of(page_size()))
    }

    /// True if the round has mapped memory that a fork would share.
    pub fn has_shared_memory(&self) -> bool {
        self.has_shared_memory
    }

    /// True if memory that was writable has gone since the last call.
    pub fn take_has_dropped(&mut self) -> bool {
        std::mem::take(&mut self.has_dropped)
    }

    /// Maps zeroed memory of the runtime's, with `guard` bytes left unmapped below it. `map` does that for real.
    pub fn map_own(&mut self, span: Span, guard: usize, map: impl FnOnce() -> bool) -> bool {
        let is_the_same =
            |kept: &&mut Kept| (kept.span.start, kept.span.length, kept.guard) == (span.start, span.length, guard);
        if let Some(kept) = self.kept.iter_mut().find(is_the_same) {
            kept.is_in_use = true;
            return true;
        }
        let needed = between(span.start - guard, span.end());
        // SAFETY: a round asks for each address once, so these are left from earlier rounds.
        unsafe { self.drop_kept(|kept| overlap(between(kept.span.start - kept.guard, kept.span.end()), needed)) };
        let is_mapped = map();
        self.has_overflowed |= is_mapped && self.kept.push(Kept { span, guard, is_in_use: true }).is_none();
        is_mapped
    }

    /// # Safety
    /// The memory must come from `map_own`, or be the runtime's in the snapshot, and must not be used again.
    pub unsafe fn release_own(&mut self, span: Span) {
        let is_kept = self.kept.iter().any(|kept| kept.span.start == span.start);
        if is_kept && span.length > LARGEST_KEPT_AFTER_RELEASE {
            self.drop_kept(|kept| kept.span.start == span.start);
        } else if !is_kept && !self.is_in_snapshot(span) {
            unmap(span);
        }
    }

    /// # Safety
    /// Nothing may use the mappings again for which `goes` is true.
    unsafe fn drop_kept(&mut self, goes: impl Fn(&Kept) -> bool) {
        self.kept.retain(|kept| {
            if goes(kept) {
                unmap(kept.span);
                self.has_dropped = true;
            }
            !goes(kept)
        });
    }

    /// The index of the first mapping of the snapshot that ends above the address.
    fn index_above(&self, address: usize) -> usize {
        self.fixed.partition_point(|fixed| fixed.span.end() <= address)
    }

    fn is_in_snapshot(&self, span: Span) -> bool {
        self.fixed.get(self.index_above(span.start)).is_some_and(|fixed| overlap(fixed.span, span))
    }

    /// True if the test may map, unmap and protect there as it likes.
    fn is_free(&self, span: Span) -> bool {
        !self.is_in_snapshot(span) && !overlap(span, OWN_MEMORY) && !overlap(span, self.growth_of_heap())
    }

    /// Makes a call of the test's that changes its mappings. None if that cannot be undone.
    ///
    /// # Safety
    /// The arguments must be valid for the call.
    pub unsafe fn change(&mut self, number: c_long, arguments: [usize; 6]) -> Option<isize> {
        let [start, length, third, flags, destination, _] = arguments;
        let is_allowed = match number {
            SYS_brk => return self.move_end_of_heap(start),
            SYS_mmap if start == 0 => true,
            SYS_mmap if flags as i32 & libc::MAP_FIXED == 0 => !overlap(whole_pages(start, length), OWN_MEMORY),
            SYS_mremap if flags as i32 & libc::MREMAP_FIXED != 0 && !self.is_free(whole_pages(destination, third)) => {
                false
            }
            // This is about the cache of files, and changes no mapping.
            SYS_madvise if third as i32 == libc::MADV_WILLNEED => true,
            _ => self.is_free(whole_pages(start, length)),
        };
        let shared = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        self.has_shared_memory |= number == SYS_mmap && flags as i32 & shared == shared;
        let result = is_allowed.then(|| syscall(number, arguments))?;
        if result >= 0 && [SYS_mmap, SYS_mremap].contains(&number) {
            self.note_mapped(whole_pages(result as usize, if number == SYS_mmap { length } else { third }))?;
        }
        Some(result)
    }

    /// # Safety
    /// The span must be a new mapping of the test's, which is unmapped at once if it cannot be later.
    unsafe fn note_mapped(&mut self, span: Span) -> Option<()> {
        let (index, is_free) = (self.index_above(span.start), self.is_free(span));
        let Some(Fixed { mapped_below, .. }) = self.fixed.get_mut(index).filter(|_| is_free) else {
            unmap(span);
            return None;
        };
        let earlier = if mapped_below.length == 0 { span } else { *mapped_below };
        *mapped_below = between(earlier.start.min(span.start), earlier.end().max(span.end()));
        self.has_mapped = true;
        Some(())
    }

    /// # Safety
    /// As for `brk`.
    unsafe fn move_end_of_heap(&mut self, wanted: usize) -> Option<isize> {
        if wanted == 0 {
            return Some(self.heap.shown as isize);
        } else if wanted < self.heap.in_snapshot {
            return None;
        } else if wanted > self.heap.real || wanted < self.heap.shown {
            self.has_dropped |= wanted < self.heap.real;
            self.heap.real = syscall(SYS_brk, [wanted]) as usize;
        }
        if wanted <= self.heap.real {
            self.heap.shown = wanted;
        }
        Some(self.heap.shown as isize)
    }

    /// True for memory that is kept, and that the last round did not ask for, and so cannot have written.
    pub fn was_unused(&self, address: usize) -> bool {
        OWN_MEMORY.holds(address) && self.kept.iter().any(|kept| !kept.is_in_use && kept.span.holds(address))
    }

    pub fn begin_round(&mut self) {
        self.kept.iter_mut().for_each(|kept| kept.is_in_use = false);
    }

    /// Unmaps what is not kept.
    ///
    /// # Safety
    /// The round must be over.
    pub unsafe fn end_round(&mut self) {
        (self.heap.shown, self.has_shared_memory) = (self.heap.in_snapshot, false);
        if std::mem::take(&mut self.has_overflowed) {
            self.drop_kept(|_| true);
            let mut last_end = 0;
            for fixed in self.fixed.iter() {
                unmap(between(last_end.max(OWN_MEMORY.start), fixed.span.start.min(OWN_MEMORY.end())));
                last_end = fixed.span.end();
            }
        }
        if std::mem::take(&mut self.has_mapped) {
            for fixed in self.fixed.iter_mut() {
                // The test may have mapped on both sides of the runtime's memory.
                let mapped = std::mem::take(&mut fixed.mapped_below);
                unmap(between(mapped.start, mapped.end().min(OWN_MEMORY.start)));
                unmap(between(mapped.start.max(OWN_MEMORY.end()), mapped.end()));
            }
        }
    }
}

/// A line of /proc/self/maps has the addresses, the access, an offset, a device, an inode and a name.
fn parse(line: &[u8]) -> Option<Fixed> {
    let mut words = line.split(|byte| *byte == b' ').map_while(|word| std::str::from_utf8(word).ok());
    let ((start, end), access, inode) = (words.next()?.split_once('-')?, words.next()?, words.nth(2)?);
    let span = between(usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
    let backing = if inode == "0" { Backing::Zeroes } else { Backing::File };
    let backing = (access.starts_with("rw") && access.ends_with('p')).then_some(backing);
    Some(Fixed { span, backing, mapped_below: Span::default() })
}
