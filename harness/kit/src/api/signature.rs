//! What an operation takes and gives, and how those pass through code that does not know their types.

use std::any::{Any, TypeId};
use std::fmt::Debug;
use std::marker::PhantomData;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Ref,
    Mut,
    Value,
}

pub enum Need {
    Handle(TypeId, Access),
    /// Each argument as `Debug` shows it.
    OneOf(Vec<String>),
}

pub enum Given<'a> {
    Ref(&'a dyn Any),
    Mut(&'a mut dyn Any),
    Value(Box<dyn Any>),
    Argument(usize),
}

/// What an operation takes: [`by_ref`], [`by_mut`], [`by_value`], [`one_of`], or a tuple of those.
pub trait Input: Send + Sync + 'static {
    /// What the call gets.
    type Item<'a>;
    #[doc(hidden)]
    fn needs(&self, needs: &mut Vec<Need>);
    #[doc(hidden)]
    fn take<'a>(&self, given: &mut dyn Iterator<Item = Given<'a>>) -> Self::Item<'a>;
}

const AS_NEEDED: &str = "a call is given what its operation needs";

macro_rules! handle_input {
    ($(#[$doc:meta])* $function:ident, $name:ident, $access:ident, $lifetime:lifetime, $item:ty, $take:expr) => {
        pub struct $name<T>(PhantomData<fn() -> T>);

        $(#[$doc])*
        pub fn $function<T: 'static>() -> $name<T> {
            $name(PhantomData)
        }

        impl<T: 'static> Input for $name<T> {
            type Item<$lifetime> = $item;

            fn needs(&self, needs: &mut Vec<Need>) {
                needs.push(Need::Handle(TypeId::of::<T>(), Access::$access));
            }

            fn take<'a>(&self, given: &mut dyn Iterator<Item = Given<'a>>) -> Self::Item<'a> {
                let Some(Given::$access(handle)) = given.next() else { unreachable!("{AS_NEEDED}") };
                $take(handle).expect(AS_NEEDED)
            }
        }
    };
}

handle_input! {
    /// A handle that an earlier call gave, which other threads may be using too.
    by_ref, ByRef, Ref, 'a, &'a T, <dyn Any>::downcast_ref
}
handle_input! {
    /// A handle that an earlier call gave, which this thread has to itself.
    by_mut, ByMut, Mut, 'a, &'a mut T, <dyn Any>::downcast_mut
}
handle_input! {
    /// A handle that an earlier call gave, and that this call consumes.
    by_value, ByValue, Value, 'a, T, |handle: Box<dyn Any>| handle.downcast().ok().map(|handle| *handle)
}

pub struct OneOf<A>(Vec<A>);

/// An argument. Few are best, since calls have to meet.
#[track_caller]
pub fn one_of<A>(arguments: impl IntoIterator<Item = A>) -> OneOf<A> {
    const MOST: usize = 1024;
    let arguments: Vec<A> = arguments.into_iter().take(MOST + 1).collect();
    if !(1..=MOST).contains(&arguments.len()) {
        crate::host::refuse(&format!("`one_of` needs from 1 to {MOST} arguments to draw from"));
    }
    OneOf(arguments)
}

impl<A: Clone + Debug + Send + Sync + 'static> Input for OneOf<A> {
    type Item<'a> = A;

    fn needs(&self, needs: &mut Vec<Need>) {
        needs.push(Need::OneOf(self.0.iter().map(|argument| format!("{argument:?}")).collect()));
    }

    fn take<'a>(&self, given: &mut dyn Iterator<Item = Given<'a>>) -> A {
        let Some(Given::Argument(index)) = given.next() else { unreachable!("{AS_NEEDED}") };
        self.0[index].clone()
    }
}

macro_rules! tuple_input {
    ($($name:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "one of them is the empty tuple")]
        impl<$($name: Input),*> Input for ($($name,)*) {
            type Item<'a> = ($($name::Item<'a>,)*);

            fn needs(&self, needs: &mut Vec<Need>) {
                $(self.$index.needs(needs);)*
            }

            fn take<'a>(&self, given: &mut dyn Iterator<Item = Given<'a>>) -> Self::Item<'a> {
                ($(self.$index.take(given),)*)
            }
        }
    };
}

tuple_input!();
tuple_input!(A 0);
tuple_input!(A 0, B 1);
tuple_input!(A 0, B 1, C 2);
tuple_input!(A 0, B 1, C 2, D 3);
tuple_input!(A 0, B 1, C 2, D 3, E 4);
tuple_input!(A 0, B 1, C 2, D 3, E 4, F 5);

#[derive(Default)]
pub struct Gave {
    pub handles: Vec<Box<dyn Any>>,
    pub result: Option<Box<dyn Debug>>,
}

/// What an operation gives: nothing, a [`Returned`] result, or a tuple of handles for later calls.
///
/// In an `Option`, None says that the call was cancelled or declined, and so may have had no effect.
pub trait Output: 'static {
    #[doc(hidden)]
    const IS_OPTIONAL: bool = false;
    #[doc(hidden)]
    fn handles() -> Vec<TypeId>;
    #[doc(hidden)]
    fn erase(self) -> Option<Gave>;
}

/// A result to compare with those of the calls alone. A difference is a note, and no failure.
pub struct Returned<R>(pub R);

impl<R: Debug + 'static> Output for Returned<R> {
    fn handles() -> Vec<TypeId> {
        Vec::new()
    }

    fn erase(self) -> Option<Gave> {
        Some(Gave { handles: Vec::new(), result: Some(Box::new(self.0)) })
    }
}

impl<O: Output> Output for Option<O> {
    const IS_OPTIONAL: bool = true;

    fn handles() -> Vec<TypeId> {
        O::handles()
    }

    fn erase(self) -> Option<Gave> {
        self?.erase()
    }
}

macro_rules! tuple_output {
    ($($name:ident $index:tt),*) => {
        impl<$($name: 'static),*> Output for ($($name,)*) {
            fn handles() -> Vec<TypeId> {
                vec![$(TypeId::of::<$name>()),*]
            }

            fn erase(self) -> Option<Gave> {
                Some(Gave { handles: vec![$(Box::new(self.$index)),*], result: None })
            }
        }
    };
}

tuple_output!();
tuple_output!(A 0);
tuple_output!(A 0, B 1);
tuple_output!(A 0, B 1, C 2);
