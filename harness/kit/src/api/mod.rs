//! Checks that no safe use of some types fails only because threads make the calls at once.
//!
//! ```text
//! draw  ->  program  ->  run  ->  judge      does some order of the calls, one at a time, fail too?
//! ```
//!
//! That test for the caller's misuse is ConTeGe's (Pradel and Gross, PLDI 2012). This file holds what a test writes.

mod draw;
mod judge;
mod program;
mod run;
mod signature;
mod text;
mod wait;

pub use run::{holding, rewrite};
use signature::{Gave, Given, Need};
pub use signature::{Input, Output, Returned, by_mut, by_ref, by_value, one_of};
use std::any::{Any, TypeId};
use std::sync::Arc;
pub use wait::Wait;

/// Begins a check of types that threads share or hand over. Its operations make handles, use them and consume them.
///
/// ```
/// use racehorse_kit::{Counted, Returned, api, by_ref, one_of};
/// use std::sync::mpsc::{Receiver, Sender, channel};
///
/// api()
///     .shared::<Sender<Counted>>()
///     .owned::<Receiver<Counted>>()
///     .op("channel()", (), |()| channel::<Counted>())
///     .op("{0}.clone()", by_ref::<Sender<Counted>>(), |sender| (sender.clone(),))
///     .op("{0}.send(Counted::new({1}))", (by_ref::<Sender<_>>(), one_of(0..2)), |(sender, number)| {
///         sender.send(Counted::new(number)).ok()
///     })
///     .op("{0}.try_recv()", by_ref::<Receiver<Counted>>(), |receiver| {
///         receiver.try_recv().ok().map(|item| Returned(item.look()))
///     })
///     .check();
/// ```
pub fn api() -> Api {
    Api { types: Vec::new(), operations: Vec::new(), subjects: Vec::new() }
}

/// Types and their operations. See [`api()`].
#[must_use = "nothing runs until `check` is called"]
pub struct Api {
    types: Vec<Type>,
    operations: Vec<Operation>,
    subjects: Vec<TypeId>,
}

type Handle = Box<dyn Any>;
type SentHandle = Box<dyn Any + Send>;
type SharedHandle = Box<dyn Any + Send + Sync>;

/// A handle of a type that is not listed stays on the thread that made it.
struct Type {
    id: TypeId,
    send: fn(Handle) -> SentHandle,
    share: Option<fn(Handle) -> SharedHandle>,
}

type Call = Box<dyn for<'a> Fn(&mut dyn Iterator<Item = Given<'a>>) -> Option<Gave> + Send + Sync>;

struct Operation {
    text: String,
    needs: Vec<Need>,
    gives: Vec<TypeId>,
    is_optional: bool,
    call: Call,
}

fn typed<T: 'static>(handle: Handle) -> Box<T> {
    handle.downcast().expect("a handle is converted by its own type")
}

impl Api {
    /// Threads may use one handle of this type at once, or own one each.
    pub fn shared<T: Send + Sync + 'static>(self) -> Self {
        self.with_type::<T>(Some(|handle| typed::<T>(handle)))
    }

    /// A handle of this type may be handed to another thread.
    pub fn owned<T: Send + 'static>(self) -> Self {
        self.with_type::<T>(None)
    }

    fn with_type<T: Send + 'static>(mut self, share: Option<fn(Handle) -> SharedHandle>) -> Self {
        self.types.push(Type { id: TypeId::of::<T>(), send: |handle| typed::<T>(handle), share });
        self.op("drop({0})", by_value::<T>(), |handle| drop(handle))
    }

    /// Every scenario has a thread that uses a handle of this type, or of another that is named so.
    pub fn about<T: 'static>(mut self) -> Self {
        self.subjects.push(TypeId::of::<T>());
        self
    }

    /// Adds an operation: how it is written, what it takes, and the call.
    ///
    /// A finding shows the text, with `{0}`, `{1}` and so on replaced by the inputs.
    pub fn op<I: Input, O: Output>(
        self,
        text: &str,
        input: I,
        call: impl for<'a> Fn(I::Item<'a>) -> O + Send + Sync + 'static,
    ) -> Self {
        let mut needs = Vec::new();
        input.needs(&mut needs);
        let call: Call = Box::new(move |given| call(input.take(given)).erase());
        self.add(Operation { text: text.to_owned(), needs, gives: O::handles(), is_optional: O::IS_OPTIONAL, call })
    }

    fn add(mut self, operation: Operation) -> Self {
        self.operations.push(operation);
        self
    }

    /// Draws scenarios and runs them on threads. It panics if a value is dropped twice, or if a call panics or waits
    /// for good, and does not in any order of the same calls one at a time.
    #[track_caller]
    pub fn check(self) {
        judge::check(&Arc::new(self));
    }

    fn type_of(&self, id: TypeId) -> Option<&Type> {
        self.types.iter().find(|known| known.id == id)
    }
}
