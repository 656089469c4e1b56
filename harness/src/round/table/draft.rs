//! A row in the making, which may still take in further steps, or be dropped.

use super::lines::Whereabouts;
use crate::model::{Line, Row};

const MOST_VERBS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// A runtime's or a collector's own work.
    Machinery,
    Ordinary,
    /// It passes something from one thread to another.
    Communicates,
    /// A switch, a stale load or a spurious event that racehorse brought about.
    Forced,
    /// The failure, and the few steps that decide it. No table leaves these out.
    Deciding,
}

pub struct Draft {
    pub row: Row,
    pub verbs: Vec<String>,
    pub weight: Weight,
    pub steps: usize,
    /// The crate whose own work it is.
    pub machinery: Option<String>,
}

impl Draft {
    pub fn new(thread: String, verb: String, whereabouts: Whereabouts) -> Self {
        let Whereabouts { own, caller, inside, machinery, .. } = whereabouts;
        let machinery = machinery.filter(|_| own.is_none());
        let (location, source) = own.map(|Line { location, source }| (location, source)).unzip();
        let source = source.unwrap_or_default();
        Self {
            row: Row { thread, operation: String::new(), held: false, location, source, remark: None, caller, inside },
            verbs: vec![verb.trim_end().to_owned()],
            weight: if machinery.is_some() { Weight::Machinery } else { Weight::Ordinary },
            steps: 1,
            machinery,
        }
    }

    pub fn is_at(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.row, &other.row);
        self.weight < Weight::Forced
            && (&own.thread, &own.location, &own.caller) == (&theirs.thread, &theirs.location, &theirs.caller)
    }

    pub fn lines(&self) -> usize {
        1 + self.row.further_lines().count() + usize::from(self.row.remark.is_some())
    }

    pub fn finish(mut self) -> Row {
        // What is read and written under a lock is plain from its line.
        let is_plain = |verb: &String| matches!(&**verb, "read" | "write" | "load" | "update" | "wake");
        if !self.verbs.iter().all(is_plain) {
            self.verbs.retain(|verb| !is_plain(verb));
        }
        // A wait for a lock says that it was asked for.
        let waits: Vec<_> =
            self.verbs.iter().filter_map(|verb| Some(verb.strip_prefix("wait on")?.to_owned())).collect();
        self.verbs.retain(|verb| !waits.iter().any(|object| verb.strip_prefix("lock") == Some(object)));
        self.row.operation = match self.machinery {
            Some(name) if self.weight == Weight::Machinery => {
                format!("({} in {name})", crate::text::count(self.steps, "step"))
            }
            _ if self.verbs.len() > MOST_VERBS => format!("{}, ...", self.verbs[..MOST_VERBS].join(", ")),
            _ => self.verbs.join(", "),
        };
        self.row
    }
}

/// Adds the draft to the last row, if it is more of the same.
pub fn append(drafts: &mut Vec<Draft>, draft: Draft) {
    let is_more = |last: &&mut Draft| {
        let is_aside = |draft: &Draft| draft.row.inside.is_empty();
        last.is_at(&draft)
            && draft.weight < Weight::Forced
            && (last.row.inside == draft.row.inside || is_aside(last) || is_aside(&draft))
    };
    let Some(last) = drafts.last_mut().filter(is_more) else { return drafts.push(draft) };
    (last.steps, last.weight) = (last.steps + draft.steps, last.weight.max(draft.weight));
    if last.row.inside.is_empty() && !draft.row.inside.is_empty() {
        (last.row.inside, last.verbs) = (draft.row.inside, draft.verbs);
    } else if last.row.inside == draft.row.inside {
        let new: Vec<_> = draft.verbs.into_iter().filter(|verb| !last.verbs.contains(verb)).collect();
        last.verbs.extend(new);
    }
}
