//! A copy of the process's private, writable memory, and the way back to it.
//!
//! Nothing here allocates, and the copy's own bookkeeping lives on the stack, which is not restored.

use crate::arch::{PAGE, calls, copy_bytes};
use crate::os::raw::{self, syscall};
use std::ffi::CStr;
use std::ops::Range;

const MOST_PIECES: usize = 128;
pub const MOST_ZONES: usize = 8;
/// Copying more than this after each round would cost more than a new process does.
const MOST_BYTES: usize = 8 << 20;
/// Untouched pages after used ones are copied too, since a round is likely to touch them next.
const SPARE_PAGES: usize = 8;
/// A gap between two mappings is either a zone for new ones, or is filled, so that none can land in it.
const SMALLEST_ZONE: usize = 1 << 30;
const LOWEST_ADDRESS: usize = 1 << 20;

extern "C" {
    /// Above it lie the arguments and the array of variables, which `setenv` changes in place.
    static __libc_stack_end: usize;
}

/// Part of a mapping. Its start is copied. The rest had never been touched, and is given back to the kernel.
#[derive(Clone, Copy, Default)]
struct Piece {
    start: usize,
    copied: usize,
    untouched: usize,
}

pub struct Snapshot {
    pieces: [Piece; MOST_PIECES],
    piece_count: usize,
    zones: [(usize, usize); MOST_ZONES],
    zone_count: usize,
    heap_end: usize,
    store: usize,
}

impl Snapshot {
    pub fn take() -> Option<Self> {
        let store = map_store()?;
        let mut listing = [0; 64 << 10];
        let length = read_file(c"/proc/self/maps", 0, &mut listing).filter(|length| *length < listing.len())?;
        // SAFETY: asking for an impossible end only returns the present one.
        let heap_end = unsafe { syscall(libc::SYS_brk, [0]) } as usize;
        let (pieces, zones) = ([Piece::default(); MOST_PIECES], [(0, 0); MOST_ZONES]);
        let mut snapshot = Self { pieces, piece_count: 0, zones, zone_count: 0, heap_end, store };
        let mut last_end = LOWEST_ADDRESS;
        for line in std::str::from_utf8(&listing[..length]).ok()?.lines() {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
            if rest.ends_with("[stack]") {
                // SAFETY: the loader set it before any code of ours ran.
                let start = unsafe { __libc_stack_end };
                snapshot.add(Piece { start, copied: end.checked_sub(start)?, untouched: 0 })?;
                return snapshot.save();
            }
            snapshot.note_gap(last_end..start)?;
            last_end = end;
            if rest.starts_with("rw") && rest.as_bytes().get(3) == Some(&b'p') {
                snapshot.add_mapping(start..end)?;
            }
        }
        None
    }

    fn add(&mut self, piece: Piece) -> Option<()> {
        *self.pieces.get_mut(self.piece_count)? = piece;
        self.piece_count += 1;
        Some(())
    }

    fn add_mapping(&mut self, mapping: Range<usize>) -> Option<()> {
        let (mut start, mut copied_until) = (mapping.start, mapping.start);
        for_each_used_page(mapping.clone(), |page| {
            if page > copied_until + SPARE_PAGES * PAGE {
                self.add(Piece { start, copied: copied_until - start, untouched: page - copied_until })?;
                start = page;
            }
            copied_until = mapping.end.min(page + (1 + SPARE_PAGES) * PAGE);
            Some(())
        })?;
        self.add(Piece { start, copied: copied_until - start, untouched: mapping.end - copied_until })
    }

    fn note_gap(&mut self, gap: Range<usize>) -> Option<()> {
        if gap.len() >= SMALLEST_ZONE {
            *self.zones.get_mut(self.zone_count)? = (gap.start, gap.end);
            self.zone_count += 1;
        } else if !gap.is_empty() {
            let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE) as usize;
            // SAFETY: nothing is mapped there.
            let filled = unsafe { syscall(libc::SYS_mmap, [gap.start, gap.len(), 0, flags, usize::MAX, 0]) };
            return (filled > 0).then_some(());
        }
        Some(())
    }

    /// Each piece, with the place of its copy.
    fn copies(&self) -> impl Iterator<Item = (&Piece, usize)> {
        let pieces = self.pieces[..self.piece_count].iter();
        pieces.scan(self.store, |next, piece| Some((piece, std::mem::replace(next, *next + piece.copied))))
    }

    fn save(self) -> Option<Self> {
        if self.pieces.iter().map(|piece| piece.copied).sum::<usize>() > MOST_BYTES {
            return None;
        }
        // SAFETY: each piece is readable, and the store has room for all.
        self.copies().for_each(|(piece, copy)| unsafe { copy_bytes(piece.start, copy, piece.copied) });
        Some(self)
    }

    /// Where a round may map and unmap as it likes.
    pub fn free_zones(&self) -> [(usize, usize); MOST_ZONES] {
        self.zones
    }

    /// # Safety
    /// No other thread may exist, and the caller must hold nothing that has been allocated or mapped since `take`.
    pub unsafe fn restore(&self) {
        syscall(libc::SYS_brk, [self.heap_end]);
        for (start, end) in &self.zones[..self.zone_count] {
            syscall(libc::SYS_munmap, [*start, end - start]);
        }
        for (piece, copy) in self.copies() {
            copy_bytes(copy, piece.start, piece.copied);
            if piece.untouched > 0 {
                syscall(libc::SYS_madvise, [piece.start + piece.copied, piece.untouched, libc::MADV_DONTNEED as usize]);
            }
        }
    }
}

/// It is shared only so that the listing shows it apart, and it is not itself copied. It lies just below the
/// scheduler's tables, so that the test's mappings get their usual addresses.
fn map_store() -> Option<usize> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    let arguments = [raw::TABLES - MOST_BYTES, MOST_BYTES, access as usize, flags as usize, usize::MAX, 0];
    // SAFETY: the address is only a hint, so the new mapping overlaps nothing.
    usize::try_from(unsafe { syscall(libc::SYS_mmap, arguments) }).ok()
}

/// Those in memory or in swap. The kernel can make the others again.
fn for_each_used_page(mapping: Range<usize>, mut visit: impl FnMut(usize) -> Option<()>) -> Option<()> {
    const PRESENT_OR_SWAPPED: u8 = 0xc0;
    let mut entries = [0; 32 << 10];
    for start in mapping.clone().step_by(entries.len() / 8 * PAGE) {
        let wanted = entries.len().min((mapping.end - start) / PAGE * 8);
        read_file(c"/proc/self/pagemap", start / PAGE * 8, &mut entries[..wanted]).filter(|read| *read == wanted)?;
        for (index, entry) in entries[..wanted].chunks(8).enumerate() {
            if entry[7] & PRESENT_OR_SWAPPED != 0 {
                visit(start + index * PAGE)?;
            }
        }
    }
    Some(())
}

fn read_file(path: &CStr, offset: usize, buffer: &mut [u8]) -> Option<usize> {
    // SAFETY: the path is NUL-terminated, and each read stays within the buffer.
    unsafe {
        let (file, mut length) = (usize::try_from(syscall(calls::OPEN, [path.as_ptr() as usize, 0])).ok()?, 0);
        loop {
            let rest = &mut buffer[length..];
            match syscall(libc::SYS_pread64, [file, raw::address(rest), rest.len(), offset + length]) {
                read @ 1.. => length += read as usize,
                _ => break,
            }
        }
        syscall(libc::SYS_close, [file]);
        Some(length)
    }
}
