//! Messages as 64-bit words. Nothing here allocates, so signal handlers and the scheduler can use it.

pub trait Wire<'a>: Sized {
    fn put(&self, out: &mut dyn FnMut(u64));
    fn take(words: &mut &'a [u64]) -> Option<Self>;
}

fn take_words<'a>(words: &mut &'a [u64], count: usize) -> Option<&'a [u64]> {
    let (taken, rest) = words.split_at_checked(count)?;
    *words = rest;
    Some(taken)
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Wire<'_> for $number {
            fn put(&self, out: &mut dyn FnMut(u64)) {
                out(*self as u64)
            }
            fn take(words: &mut &[u64]) -> Option<Self> {
                Some(take_words(words, 1)?[0] as Self)
            }
        }
    )*};
}
numbers!(u16, u32, i32, u64, usize);

impl Wire<'_> for bool {
    fn put(&self, out: &mut dyn FnMut(u64)) {
        out(u64::from(*self))
    }
    fn take(words: &mut &[u64]) -> Option<Self> {
        Some(u64::take(words)? != 0)
    }
}

impl<'a> Wire<'a> for &'a [u64] {
    fn put(&self, out: &mut dyn FnMut(u64)) {
        self.len().put(out);
        self.iter().copied().for_each(out)
    }
    fn take(words: &mut &'a [u64]) -> Option<Self> {
        let count = usize::take(words)?;
        take_words(words, count)
    }
}

impl<'a> Wire<'a> for &'a [u8] {
    fn put(&self, out: &mut dyn FnMut(u64)) {
        self.len().put(out);
        for chunk in self.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            out(u64::from_ne_bytes(word));
        }
    }
    fn take(words: &mut &'a [u64]) -> Option<Self> {
        let length = usize::take(words)?;
        let taken = take_words(words, length.div_ceil(8))?;
        // SAFETY: `taken` spans at least `length` initialised bytes, and lives for 'a.
        Some(unsafe { std::slice::from_raw_parts(taken.as_ptr().cast(), length) })
    }
}

impl<'a> Wire<'a> for &'a str {
    fn put(&self, out: &mut dyn FnMut(u64)) {
        self.as_bytes().put(out)
    }
    fn take(words: &mut &'a [u64]) -> Option<Self> {
        std::str::from_utf8(Wire::take(words)?).ok()
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for Option<T> {
    fn put(&self, out: &mut dyn FnMut(u64)) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }
    fn take(words: &mut &'a [u64]) -> Option<Self> {
        if bool::take(words)? { T::take(words).map(Some) } else { Some(None) }
    }
}

/// Declares a struct or an enum together with its encoding.
macro_rules! wire {
    ($(#[$meta:meta])* pub struct $name:ident $(<$life:lifetime>)? {
        $($(#[$field_meta:meta])* pub $field:ident: $type:ty),* $(,)?
    }) => {
        $(#[$meta])* pub struct $name $(<$life>)? { $($(#[$field_meta])* pub $field: $type),* }

        impl<'a> Wire<'a> for $name $(<$life>)? {
            fn put(&self, out: &mut dyn FnMut(u64)) {
                $(self.$field.put(out);)*
            }
            fn take(words: &mut &'a [u64]) -> Option<Self> {
                Some(Self { $($field: Wire::take(words)?),* })
            }
        }
    };
    ($(#[$meta:meta])* pub enum $name:ident $(<$life:lifetime>)? {
        $($(#[$variant_meta:meta])* $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?),* $(,)?
    }) => {
        $(#[$meta])* pub enum $name $(<$life>)? { $($(#[$variant_meta])* $variant $({ $($field: $type),* })?),* }

        const _: () = {
            enum Tag { $($variant),* }

            impl<'a> Wire<'a> for $name $(<$life>)? {
                fn put(&self, out: &mut dyn FnMut(u64)) {
                    match self {
                        $(Self::$variant $({ $($field),* })? => {
                            out(Tag::$variant as u64);
                            $($($field.put(out);)*)?
                        })*
                    }
                }
                fn take(words: &mut &'a [u64]) -> Option<Self> {
                    let tag = u64::take(words)?;
                    $(if tag == Tag::$variant as u64 {
                        return Some(Self::$variant $({ $($field: Wire::take(words)?),* })?);
                    })*
                    None
                }
            }
        };
    };
}
pub(super) use wire;
